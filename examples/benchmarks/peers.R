# Rscript peers.R METHOD FOLDER REPEATS
# Each FOLDER/*.in holds n, p, y and X by column, as doubles. Each *.out receives the median
# seconds, the intercept and the slopes.
arguments <- commandArgs(trailingOnly = TRUE)

cv_glmnet <- function(family) function(x, y) {
  coef(glmnet::cv.glmnet(x, y, family = family), s = "lambda.min")
}
methods <- list(
  cv.glmnet = cv_glmnet("gaussian"),
  cv.glmnet.poisson = cv_glmnet("poisson"),
  cv.glmnet.binomial = cv_glmnet("binomial"),
  cv.glmnet.multinomial = function(x, y) {
    fit <- glmnet::cv.glmnet(x, factor(y), family = "multinomial")
    sapply(coef(fit, s = "lambda.min"), as.numeric)
  },
  # A censored time comes as a negative one.
  cv.glmnet.cox = function(x, y) cv_glmnet("cox")(x, survival::Surv(abs(y), y > 0)),
  rlars = function(x, y) coef(robustHD::rlars(x, y, sMax = 20), zeros = TRUE),
  sparseLTS = function(x, y) {
    coef(robustHD::sparseLTS(x, y, lambda = c(0.2, 0.1, 0.05), mode = "fraction", crit = "BIC"))
  },
  lmrob = function(x, y) coef(robustbase::lmrob(y ~ x))
)
for (package in c("glmnet", "robustHD", "robustbase")) suppressMessages(loadNamespace(package))

set.seed(1)
for (file in list.files(arguments[2], "[.]in$", full.names = TRUE)) {
  input <- file(file, "rb")
  shape <- readBin(input, "double", 2)
  y <- readBin(input, "double", shape[1])
  x <- matrix(readBin(input, "double", prod(shape)), shape[1])
  close(input)
  times <- numeric()
  for (turn in seq_len(as.integer(arguments[3]))) {
    start <- Sys.time()
    estimate <- suppressWarnings(methods[[arguments[1]]](x, y))
    times[turn] <- as.numeric(Sys.time() - start, units = "secs")
  }
  writeBin(c(median(times), as.numeric(estimate)), sub("in$", "out", file))
}
