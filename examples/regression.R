# Rscript regression.R effort.csv times.csv
library(lme4)

files <- commandArgs(trailingOnly = TRUE)
effort <- read.csv(files[1], encoding = "UTF-8")
times <- read.csv(files[2], fileEncoding = "UTF-8-BOM")

# People slow down after a hard word as well as on it, so each word also gets the steps of the one before.
effort$previous_steps <- ave(effort$steps, effort$item, effort$condition, FUN = function(x) c(NA, head(x, -1)))
effort$length <- nchar(effort$word)
effort$is_last <- effort$position == ave(effort$position, effort$item, effort$condition, FUN = max)

data <- merge(times, effort, by = c("item", "condition", "position"))
stopifnot("every reading time must match exactly one word" = nrow(data) == nrow(times))
data <- subset(data, position > 1 & !is_last & gave_up == 0 & rt > 100 & rt < 3000)
stopifnot("the model needs at least two items and two participants" =
  length(unique(data$item)) > 1 && length(unique(data$participant)) > 1)

baseline <- lmer(log(rt) ~ length + position + (1 | participant) + (1 | item), data, REML = FALSE)
with_effort <- update(baseline, . ~ . + steps + previous_steps)
print(anova(baseline, with_effort))
print(coef(summary(with_effort)))
