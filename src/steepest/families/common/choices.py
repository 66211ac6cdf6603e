"""The names of the losses and links as types, so that an editor offers them and catches a slip."""

from typing import Literal

LocationLoss = Literal["squared", "huber", "quantile"]
GeneralizedLoss = Literal["poisson", "gamma", "tweedie", "negative-binomial", "binomial"]
DEFAULT_GENERALIZED: GeneralizedLoss = "poisson"
Loss = Literal["auto", LocationLoss, "logistic", GeneralizedLoss]
ChanceLink = Literal["logit", "probit", "cloglog", "log"]
AnyLink = Literal[ChanceLink, "identity", "inverse"]
