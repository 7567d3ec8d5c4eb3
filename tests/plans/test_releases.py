"""Plans name releases that exist for this Python, and agree with what those releases require."""

from envdoctor.model.causes import pair_cause
from envdoctor.model.findings import Finding
from envdoctor.model.fixes import Fix, Install, Upgrade
from envdoctor.plans.plan import plan_fixes
from tests.plans.helpers import PIP, commands, conda, environment, pip, planned, with_project

NUMPY_2 = pip("numpy", "2.2.6")
SKLEARN = pip("scikit-learn", "1.6.1", "numpy>=1.19.5")


def test_a_range_without_a_wheel_is_refused():
    [fix], _ = planned(environment(NUMPY_2, version="3.13.0"), Fix("Do.", (Install("numpy", "<2"),)))
    assert fix.commands == ()
    assert "numpy<2 has no wheel for Python 3.13" in fix.summary


def test_a_small_extension_without_a_wheel_is_the_last_resort():
    snapshot = environment(pip("psutil", "7.0.0"), pip("old", "1"), version="3.12.1")
    lower = Fix("Lower.", (Install("psutil", "<5.9"),))
    [fix], _ = planned(snapshot, lower)
    assert fix.commands == (f"{PIP} install 'psutil<5.9'",)
    assert "This may fail: psutil<5.9 has no wheel" in fix.summary
    [fix], _ = planned(snapshot, Fix(lower.summary, lower.actions, (Fix("Upgrade.", (Upgrade("old"),)),)))
    assert fix.commands == (f"{PIP} install 'old>1'",)


def test_a_wheel_from_before_numpy_2_brings_numpy_1_and_what_must_follow():
    snapshot = environment(NUMPY_2, SKLEARN, pip("plots", "9", "numpy>=2"))
    [fix], _ = planned(snapshot, Fix("Do.", (Install("scikit-learn", "<1.3"),)))
    assert fix.commands == (f"{PIP} install 'scikit-learn<1.3' 'numpy>=1.17.3,<2' plots",)
    assert "numpy and plots must change too" in fix.summary


def test_a_release_whose_requirement_the_project_forbids_is_refused():
    snapshot = with_project(environment(NUMPY_2, SKLEARN), "numpy>=2")
    [fix], _ = planned(snapshot, Fix("Do.", (Install("scikit-learn", "<1.3"),)))
    assert fix.commands == ()
    assert "scikit-learn 1.2.2 needs numpy>=1.17.3,<2, but your project requires numpy>=2" in fix.summary


def test_two_fixes_agree_with_each_others_new_requirements():
    snapshot = environment(pip("numpy", "1.26.4"), SKLEARN)
    lower, higher = Fix("Lower.", (Install("scikit-learn", "<1.3"),)), Fix("Raise.", (Install("numpy", ">=2"),))
    for fixes in ((lower, higher), (higher, lower)):
        assert [bool(fix.commands) for fix in planned(snapshot, *fixes)[0]] == [True, False]


def test_numpy_2_is_not_put_under_a_wheel_that_was_built_for_numpy_1():
    snapshot = environment(pip("numpy", "1.26.4"), pip("scikit-learn", "1.2.2", "numpy>=1.17.3"))
    [line] = commands(snapshot, Install("numpy", ">=2"))
    assert line.startswith(f"{PIP} install 'numpy>=2,<3' 'scikit-learn>1.2.2")
    assert commands(with_project(snapshot, "scikit-learn==1.2.2"), Install("numpy", ">=2")) == ()


def test_restoring_condas_numpy_also_moves_the_package_that_replaced_it():
    packages = conda("numpy", "1.26.4", active=False), NUMPY_2, pip("vision", "4.12", "numpy>=2")
    assert commands(environment(*packages, kind="conda", manager="conda"), Install("numpy", "<2")) == (
        f"{PIP} uninstall -y numpy",
        "conda install -y -p /env -c conda-forge --force-reinstall numpy=1.26.4=b_0",
        f"{PIP} install vision numpy==1.26.4",
    )


def test_beside_a_pinned_package_the_newer_one_goes_back_to_its_time():
    snapshot = with_project(
        environment(pip("jinja2", "2.11.3", "markupsafe"), pip("markupsafe", "3.0.2"), version="3.9.1"),
        "jinja2==2.11.3",
    )
    fix = Fix("Upgrade jinja2.", (Upgrade("jinja2"),))
    _, plan = plan_fixes(
        snapshot, [Finding("r", "error", (), "", fix=fix, causes=(pair_cause("jinja2", "markupsafe"),))]
    )
    assert plan == (f"{PIP} install 'markupsafe<=1.1.1'",)


def test_a_package_that_is_discontinued_is_not_upgraded():
    [fix], _ = planned(environment(pip("gym", "0.26.2")), Fix("Upgrade gym.", (Upgrade("gym"),)))
    assert fix.commands == ()
    assert "gym 0.26.2, from 2022, has no later release" in fix.summary


def test_an_optional_extension_needs_no_wheel():
    [fix], _ = planned(environment(pip("markupsafe", "3.0.2")), Fix("Do.", (Install("markupsafe", "<2.1"),)))
    assert (fix.summary, fix.commands) == ("Do.", (f"{PIP} install 'markupsafe<2.1'",))


def test_a_release_that_refuses_numpy_1_is_not_installed_beside_it():
    install = Fix("Do.", (Install("pyarrow"),))
    [fix], _ = planned(environment(pip("numpy", "1.26.4"), version="3.11.9"), install)
    assert "pyarrow<=25." in fix.commands[0]
    [fix], _ = planned(environment(NUMPY_2, version="3.11.9"), install)
    assert "pyarrow<" not in fix.commands[0]
