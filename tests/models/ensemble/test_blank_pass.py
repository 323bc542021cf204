import kithrec as kr
from kithrec.models.ensemble import blank_pass, passes


def test_the_pass_that_is_compiled_ahead_is_the_one_that_a_fit_calls(community):
    kr.Ensemble(rater=False).fit(community.dataset()).recommend("anna", reasons=True)
    assert blank_pass.signature() in passes._compiled(True).signatures
