# Rscript regression.R effort.csv times.csv [measure]
library(lme4)

arguments <- commandArgs(trailingOnly = TRUE)
effort <- read.csv(arguments[1], encoding = "UTF-8")
times <- read.csv(arguments[2], fileEncoding = "UTF-8-BOM")
# Only the searcher gives belief_update.
measure <- if (length(arguments) > 2) arguments[3] else intersect(c("belief_update", "steps"), names(effort))[1]
stopifnot("the measure must be a column of the first file" = measure %in% names(effort))

# People slow down after a hard word as well as on it, so each word also gets the values of the one before.
spilling <- function(name) {
  before <- paste0("previous_", name)
  effort[[before]] <<- ave(effort[[name]], effort$item, effort$condition, FUN = function(x) c(NA, head(x, -1)))
  c(name, before)
}
usual <- c("length", "log_frequency", "position", if (any(!is.na(effort$lm_surprisal))) spilling("lm_surprisal"))
ours <- spilling(measure)
effort$is_last <- effort$position == ave(effort$position, effort$item, effort$condition, FUN = max)

data <- merge(times, effort, by = c("item", "condition", "position"))
stopifnot("every reading time must match exactly one word" = nrow(data) == nrow(times))
# The searcher's beam does not share the budget of its steps, so its measures hold where that ran out.
of_beam <- measure %in% c("belief_update", "syntactic_surprisal")
data <- subset(data, !is_last & (of_beam | gave_up == 0) & rt > 100 & rt < 3000 & complete.cases(data[c(usual, ours)]))
stopifnot("the model needs at least two items and two participants" =
  length(unique(data$item)) > 1 && length(unique(data$participant)) > 1)

fit <- function(terms) lmer(reformulate(c(terms, "(1 | participant)", "(1 | item)"), "log(rt)"), data, REML = FALSE)
baseline <- fit(usual)
with_measure <- fit(c(usual, ours))
print(anova(baseline, with_measure))
print(coef(summary(with_measure)))
