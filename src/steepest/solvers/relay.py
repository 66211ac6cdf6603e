"""A descent by the steps that its name promises, preconditioned only if those would take too long."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

from steepest.solvers.model_method import ModelMethod
from steepest.solvers.newton import Newton
from steepest.solvers.problem import Evaluation


class Opening(ABC):
    is_spent = False
    """Whether noise has ended its progress."""

    @abstractmethod
    def advance(self, method: ModelMethod, point: Evaluation) -> tuple[Evaluation, float] | None:
        """One pass and its step size, or None if it finds nothing better."""

    @property
    @abstractmethod
    def account(self) -> str:
        """What it did, for the user."""


class Relay(Newton):
    """After `patience` passes the opening goes on only if, at its pace, as many again would finish."""

    def __init__(self, *parts: Any, opening: Opening, patience: float) -> None:
        super().__init__(*parts)
        self.opening, self.patience = opening, patience
        self._logs: list[float] = []
        """Of the least distance from the tolerance so far, before each pass."""
        self._why_not = ""

    def advance(self, point: Evaluation) -> tuple[Evaluation, float] | None:
        if not self._why_not:
            self._why_not = self._objection(point)
        if self._why_not:
            return super().advance(point)
        moved = self.opening.advance(self, point)
        if moved:
            self.forget_if_stale(moved[0])
        elif self.patience < math.inf:
            self._why_not = "rounding hid their gains"
            return super().advance(point)
        return moved

    def _objection(self, point: Evaluation) -> str:
        if self.patience == math.inf:
            return ""
        self.expand(point)
        logs, done = self._logs, len(self._logs)
        logs.append(min([math.log(min(max(self.distance, 1e-300), 1e300)), *logs[-1:]]))
        if self.has_no_optimum:
            return "there was no optimum for them to reach"
        if self.opening.is_spent:
            return "their noise hid the last digits"
        pace = (logs[done // 2] - logs[-1]) / max(done - done // 2, 1)
        left = self.patience + max(self.patience, 8) - done
        slow = done >= self.patience and (left <= 0 or logs[-1] > pace * left)
        return "they would have taken too long" if slow else ""

    @property
    def account(self) -> str:
        if not self._why_not:
            return self.opening.account
        then = "preconditioned steps with reduced variance" if self.sweeps else "preconditioned steps"
        return f"{self.opening.account}; from pass {len(self._logs):,} on, {then}, as {self._why_not}"
