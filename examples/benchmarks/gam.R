# Rscript gam.R FOLDER fits mgcv's additive model to train.csv, with a smooth term for each numeric
# column of five values or more. gam.out gets the seconds and the predictions for test.csv, which
# are NaN if the model has more coefficients than rows or takes over a minute.
suppressMessages(library(mgcv))
folder <- commandArgs(TRUE)[1]
train <- na.omit(read.csv(file.path(folder, "train.csv"), na.strings = ""))
test <- read.csv(file.path(folder, "test.csv"), na.strings = "")

distinct <- sapply(train, function(column) length(unique(column)))
columns <- setdiff(names(train)[distinct > 1], "y")
smooth <- sapply(train[columns], is.numeric) & distinct[columns] >= 5
terms <- ifelse(smooth, sprintf("s(%s, k = %d)", columns, pmin(distinct[columns], 10)), columns)

start <- proc.time()[["user.self"]]
setTimeLimit(elapsed = 60, transient = FALSE)
predicted <- tryCatch(
  predict(gam(reformulate(terms, "y"), data = train, select = TRUE, method = "REML"), test),
  error = function(e) rep(NaN, nrow(test))
)
setTimeLimit()
seconds <- proc.time()[["user.self"]] - start
writeBin(c(seconds, as.numeric(predicted)), file.path(folder, "gam.out"))
