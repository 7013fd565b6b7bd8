"""A student's final result."""

from .homework import after_penalty, average
from .letters import letter


def final_grade(homework: list[tuple[int, int]], exam: int) -> tuple[int, str]:
    """Give (score, letter grade) from the (mark, days late) of each homework and the exam mark.

    The score is 40% of the homework average, after penalties, plus 60% of the exam, with the sum
    rounded down. With no homework it is the exam mark. An exam below 40 is an "F" at any score.
    """
    marks = [after_penalty(mark, days_late) for mark, days_late in homework]
    score = (average(marks) * 40 + exam * 60) // 100 if marks else exam
    return score, "F" if exam < 40 else letter(score)
