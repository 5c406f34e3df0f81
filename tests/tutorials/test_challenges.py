from looplab import History, explore
from looplab.challenges import Challenge, Goal, work
from support.exploring import FAST, SIZES, blur


def test_goals_follow_the_explorer_and_stay_text():
    goals = [
        Goal("<b>little</b> work", lambda plan: work(plan, "rows"), at_most=1.2),
        Goal("some work", lambda plan: work(plan, "rows"), at_least=1),
    ]
    with explore(blur(), SIZES, history=History()) as explorer:
        challenge = Challenge(explorer, *goals)
        html = challenge._repr_mimebundle_()["text/html"]
        assert "1 of 2 goals met" in html and "&lt;b&gt;little" in html
        assert not challenge.passed(60)
        explorer.schedule = FAST
        assert challenge.passed(60)
        assert "Solved" in challenge._repr_mimebundle_()["text/html"]
        assert work(explorer.plan, "rows") == 4 * 18 / 66
        assert not Challenge(explorer, Goal("gone", lambda plan: work(plan, "f"))).passed(60)
