# Rscript interest-areas.R words.csv [measure]
# words.csv is what `rllib-parse read REPORT --item passage --spillover 1` wrote.
library(lme4)

arguments <- commandArgs(trailingOnly = TRUE)
# Data Viewer writes a full stop where a measure has no value, as for a skipped word.
words <- read.csv(arguments[1], na.strings = c(".", "", "NA"), encoding = "UTF-8")
measure <- if (length(arguments) > 1) arguments[2] else "belief_update"

with_spillover <- function(names) c(names, paste0(names, "_lag1"))
usual <- c("position", "has_punctuation", with_spillover(c("length", "log_frequency", "lm_surprisal")))
tested <- with_spillover(measure)
stopifnot("the table needs the measure, and --spillover 1" = all(c(usual, tested) %in% names(words)))

words$gaze <- words$IA_FIRST_RUN_DWELL_TIME
words <- subset(words, ends_sentence == 0 & gaze > 80 & gaze < 2000 & complete.cases(words[c(usual, tested)]))

# Every participant gets the same predictors for a word, so each word of each passage has an intercept.
intercepts <- c("(1 | RECORDING_SESSION_LABEL)", "(1 | passage:IA_ID)")
fit <- function(terms) lmer(reformulate(c(terms, intercepts), "log(gaze)"), words, REML = FALSE)
baseline <- fit(usual)
with_measure <- fit(c(usual, tested))
print(anova(baseline, with_measure))
print(coef(summary(with_measure)))
