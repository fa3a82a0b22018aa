import numpy as np
import pytest
from scipy.special import hyp2f1

import oceanhalo as oh
from oceanhalo.cosmology.background import Cosmology
from tests.support import outside
from tests.support.universes import NUMBERS, box, universe

BACKGROUND = {"omega_m": 0.3, "omega_b": 0.05, "h": 0.7}
K = np.logspace(-4, 1.5, 200)


@pytest.fixture(scope="module")
def power():
    return Cosmology(**NUMBERS).power(K)


def saved(tmp_path, *columns, header="", **options):
    np.savetxt(tmp_path / "pk.dat", np.column_stack(columns), header=header, **options)
    return tmp_path / "pk.dat"


def test_growth_matches_the_outside_table():
    a, *expected = np.loadtxt(outside.data("nbody/growth.txt")).T[:5]
    cosmology = Cosmology(**NUMBERS)
    found = [function(a, order=order) for function in (cosmology.growth, cosmology.growth_rate) for order in (1, 2)]
    np.testing.assert_allclose(found, expected, rtol=1e-7)


@pytest.mark.parametrize("omega_m", [0.1, 0.3, 1.0])
def test_growth_matches_its_closed_form(omega_m):
    a, cosmology = np.array([1e-3, 0.2, 1.0, 3.0]), Cosmology(**NUMBERS | {"omega_m": omega_m})
    exact = a * hyp2f1(1 / 3, 1, 11 / 6, a**3 * (1 - 1 / omega_m))
    np.testing.assert_allclose(cosmology.growth(a), exact / exact[2], rtol=1e-9)
    assert cosmology.growth(1e-3, order=2) == pytest.approx(-3 / 7 * cosmology.growth(1e-3) ** 2, rel=1e-8)


def test_the_fitted_spectrum_matches_pmwds():
    table = np.loadtxt(outside.data("nbody/pk_eh98.txt"))
    np.testing.assert_allclose(Cosmology(**NUMBERS).power(table[:, 0]), table[:, 3], rtol=1e-3)


def test_cambs_spectrum_is_taken_and_its_transfer_functions_are_not(tmp_path):
    path, transfer = outside.data("nbody/camb_matterpower.dat"), outside.data("nbody/camb_transfer_out.dat")
    k, power = np.loadtxt(path).T
    cosmology = Cosmology(**BACKGROUND, spectrum=path)
    assert cosmology.sigma8 == pytest.approx(0.8, rel=1e-4)
    np.testing.assert_allclose(cosmology.power(k), power, rtol=1e-12)
    for file in (transfer, saved(tmp_path, np.loadtxt(transfer)[:, [0, 6]])):
        with pytest.raises(oh.Error, match=r"transfer function.*matterpower"):
            Cosmology(**NUMBERS, spectrum=file)


def test_a_table_is_read_however_it_was_saved(tmp_path, power):
    by_class = "Matter power spectrum P(k) at redshift z=1\nfor k=0.0001 to 31.6 h/Mpc,\n1:k (h/Mpc)  2:P (Mpc/h)^3"
    forms = [
        lambda: saved(tmp_path, K, power * Cosmology(**NUMBERS).growth(0.5) ** 2, header=by_class),
        lambda: saved(tmp_path, K[::-1], power[::-1], delimiter=";"),
        lambda: saved(tmp_path, power, K, header="P,k", delimiter=",", comments=""),
        lambda: saved(tmp_path, power, K),
        lambda: saved(tmp_path, K, 0 * K, power, header="k error P"),
        lambda: saved(tmp_path, np.arange(200), K, power, header=",k,P", delimiter=",", comments=""),
        lambda: saved(tmp_path, K, power, header="flat Lambda-CDM with baryon wiggles, P(k) = A k^n T(k)^2"),
        lambda: saved(tmp_path, K, power, header="k [Mpc^{-1} h]  P [Mpc^3/h^3]"),
        lambda: saved(tmp_path, 0 * K, K, power, header="at z = 0.0\nz k P"),
        lambda: saved(tmp_path, K, power, header="for a start at redshift z=49\nP(k) at redshift z=0"),
    ]
    for form in forms:
        np.testing.assert_allclose(Cosmology(**BACKGROUND, spectrum=form()).power(K), power, rtol=1e-12)


def test_sigma8_rescales_a_table_and_a_large_change_is_reported(tmp_path, power, capfd):
    cosmology = Cosmology(**BACKGROUND, sigma8=0.4, spectrum=saved(tmp_path, K, power))
    np.testing.assert_allclose(cosmology.power(K), power / 4, rtol=1e-3)
    assert "rescaled to 0.4" in capfd.readouterr().err


def test_tables_that_are_no_spectrum_are_refused(tmp_path, power):
    tables = {
        "transfer function": lambda: saved(tmp_path, K, np.sqrt(power / K**0.96)),
        "holds transfer": lambda: saved(tmp_path, K, power, power, header="1:k (h/Mpc) 2:d_g 3:d_cdm"),
        "line 1.*logarithms": lambda: saved(tmp_path, np.log10(K), np.log10(power)),
        "dimensionless": lambda: saved(tmp_path, K, K**3 * power / (2 * np.pi**2)),
        "3 column": lambda: saved(tmp_path, K, power, power),
        "one redshift": lambda: saved(tmp_path, [*K, *K], [*power, *power / 2]),
        "1/Mpc": lambda: saved(tmp_path, K, power, header="k [1/Mpc] P [Mpc^3]"),
        "for sigma8": lambda: saved(tmp_path, K[:100], power[:100]),
    }
    for phrase, table in tables.items():
        with pytest.raises(oh.Error, match=phrase):
            Cosmology(**NUMBERS, spectrum=table())


@pytest.mark.parametrize(
    "header", ["k in 1/Mpc, P in Mpc^3", "k/Mpc^-1 P/Mpc^3", "k [h/Mpc]  P(k) [Mpc^3]", "k (Mpc\u207b\u00b9)  P"]
)
def test_a_table_in_units_without_h_is_refused(tmp_path, power, header):
    with pytest.raises(oh.Error, match="divide k by h"):
        Cosmology(**BACKGROUND, spectrum=saved(tmp_path, K, power, header=header, encoding="utf-8"))


@pytest.mark.parametrize(
    "header", ["linear, z = 49\nk P", "redshift: 49\nk P", "k P(z=49)", "for a start at redshift z=49", "z k P"]
)
def test_a_table_that_may_be_for_another_redshift_is_not_taken_for_todays(tmp_path, power, header):
    columns = [0 * K + 49] * (header == "z k P") + [K, power * Cosmology(**NUMBERS).growth(0.02) ** 2]
    with pytest.raises(oh.Error, match=r"# P\(k\) at redshift z=49"):
        Cosmology(**BACKGROUND, spectrum=saved(tmp_path, *columns, header=header))
    mended = saved(tmp_path, *columns, header=f"P(k) at redshift z=49\n{header}")
    np.testing.assert_allclose(Cosmology(**BACKGROUND, spectrum=mended).power(K), power, rtol=1e-12)


@pytest.mark.parametrize("part", [slice(0, 150), slice(130, 200)])
def test_a_table_must_cover_the_grids_wavenumbers(tmp_path, power, part):
    model = universe(oh.Domain(box(8)))
    model.cosmology = Cosmology(**BACKGROUND, spectrum=saved(tmp_path, K[part], power[part]))
    with pytest.raises(oh.Error, match=r"from k = 0.1963 to 1.36 h/Mpc for this grid.*pk.dat runs from"):
        model.start(0.1, seed=1)


@pytest.mark.parametrize(
    ("change", "phrase"),
    [({"h": 70}, "Did you mean 0.7"), ({"omega_b": 0.4}, "counts baryons"), ({"n_s": None}, "Give n_s and sigma8")],
)
def test_wrong_parameters_are_named(change, phrase):
    with pytest.raises(oh.Error, match=phrase):
        Cosmology(**NUMBERS | change)
