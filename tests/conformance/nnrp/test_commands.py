"""The runner's commands on files of our own."""

import json

import pytest

from tests.support.nnrp_runner import adapter_results, load, nnrp, save, small_baseline, succeeds


@pytest.fixture
def given(tmp_path):
    return small_baseline(tmp_path)


@pytest.fixture
def plan(given, tmp_path):
    succeeds("adapter-plan", **given, output=tmp_path / "new/plan.json")
    return tmp_path / "new/plan.json"


def test_summary_selects_by_claims(given):
    save(given["capabilities"], load(given["capabilities"]) | {"supports": ["core"]})
    summary = json.loads(succeeds("summary", **given))
    assert [case["selection"] for case in summary["cases"]] == ["selected", "not_claimed"]
    assert [row["case_ids"] for row in summary["compatibility_matrix"]] == [["core.0"], ["extra.0"]]
    refused = nnrp(
        "adapter-plan", "--require-complete-capability-coverage", **given, output="unused"
    )
    assert (refused.exit_code, "it lacks extra" in refused.stderr) == (1, True)


def test_files_as_windows_saves_them(given):
    clean = succeeds("summary", **given)
    text = json.dumps(load(given["capabilities"]), indent=2).replace("\n", "\r\n")
    given["capabilities"].write_bytes(text.encode("utf-8-sig"))
    assert succeeds("summary", **given) == clean


@pytest.mark.parametrize(
    ("name", "change", "place"),
    [
        ("claims.json", {"protocol_version": "nnrp-3"}, "$.protocol_version"),
        ("extra.json", {"protocol_version": "nnrp-3"}, "$.protocol_version"),
        ("claims.json", {"supports": ["core", "cor"]}, "$.supports[1]"),
        ("core.json", {"cases": [{"id": 1}]}, "$.cases[0].id"),
        ("claims.json", {"implementation_name": "\ud800"}, "surrogate"),
        ("claims.json", {"other": json.loads("[" * 200 + "]" * 200)}, "nested"),
    ],
)
def test_bad_input_names_file_and_place_and_keeps_the_output(
    given, plan, tmp_path, name, change, place
):
    before = plan.read_bytes()
    save(tmp_path / name, load(tmp_path / name) | change)
    done = nnrp("adapter-plan", **given, output=plan)
    assert done.exit_code == 1
    assert str(tmp_path / name) in done.stderr and place in done.stderr
    assert plan.read_bytes() == before


def test_a_missing_file_is_1_and_a_missing_flag_is_2(tmp_path):
    assert nnrp("summary", protocol=tmp_path / "absent").exit_code == 1
    assert nnrp("summary", protocol=tmp_path).exit_code == 1
    manifest = small_baseline(tmp_path)["protocol"]
    save(manifest, load(manifest) | {"case_manifests": ["a\0b"]})
    assert nnrp("summary", protocol=manifest).exit_code == 1
    assert nnrp("summary").exit_code == 2
    assert nnrp("api-profile-plan", capabilities="a", output="b").exit_code == 2


@pytest.mark.parametrize(
    ("ids", "said"),
    [
        (["core.0"], "`$.results` lacks extra.0"),
        (["core.0", "extra.0", "core.0"], "`$.results[2].id` repeats"),
        (["core.0", "other"], "`$.results[1].id` is 'other'"),
    ],
)
def test_result_ids(plan, tmp_path, ids, said):
    report = adapter_results(load(plan)) | {"results": [{"id": i, "outcome": "pass"} for i in ids]}
    done = nnrp("validate-adapter-results", plan=plan, results=save(tmp_path / "r.json", report))
    assert done.exit_code == 1
    assert f"{tmp_path / 'r.json'}: {said}" in done.stderr


@pytest.mark.parametrize(
    ("outcomes", "gate", "status", "warns"),
    [
        ({}, {}, 0, False),
        ({"optional": "skip"}, {}, 1, False),
        ({"optional": "fail"}, {"gate": "mandatory"}, 0, True),
        ({"mandatory": "error"}, {"gate": "mandatory"}, 1, False),
    ],
)
def test_gate(plan, tmp_path, outcomes, gate, status, warns):
    results = save(tmp_path / "r.json", adapter_results(load(plan), **outcomes))
    done = nnrp("validate-adapter-results", plan=plan, results=results, **gate)
    assert (done.exit_code, "Warning" in done.stderr) == (status, warns)
    assert json.loads(done.stdout)["pass_cases"] == 2 - len(outcomes)


def test_benchmarks_never_gate(given, tmp_path):
    plan, results = tmp_path / "plan.json", tmp_path / "results.json"
    succeeds("benchmark-plan", **given, output=plan)
    succeeds("subject benchmark", plan=plan, output=results, scale=0.0001)
    report = load(results)
    report["results"][0]["outcome"] = "error"
    done = nnrp("validate-benchmark-results", plan=plan, results=save(results, report))
    assert (done.exit_code, "Warning" in done.stderr) == (0, True)
    del report["results"][1]["metrics"]
    assert (
        nnrp("validate-benchmark-results", plan=plan, results=save(results, report)).exit_code == 1
    )


MISS = {
    "recipe_type": "cache_miss_metadata_v4",
    "name": "miss",
    "description": "A miss.",
    "cache_namespace": 1,
    "profile_id": 2,
    "miss_reason": "expired",
    "cache_key_hi": "3",
    "cache_key_lo": str(2**64 - 1),
    "diagnostic_bytes": 0,
}


def recipes(folder, **change):
    return save(folder / "recipes.json", {"protocol_version": "nnrp-2", "vectors": [MISS | change]})


def test_vectors_are_generated_verified_and_compared(tmp_path):
    recipe, made, other = recipes(tmp_path), tmp_path / "made.json", tmp_path / "other.json"
    succeeds("generate-vectors", recipe=recipe, output=made)
    manifest = load(made)
    assert (
        manifest["vectors"][0]["hex"] == "0100000002000200" + "03" + "00" * 7 + "ff" * 8 + "00" * 8
    )
    succeeds("verify-vectors", recipe=recipe, manifest=made)
    manifest["vectors"][0]["description"] = "Other words."
    assert nnrp("verify-vectors", recipe=recipe, manifest=save(other, manifest)).exit_code == 1
    succeeds("compare-vector-manifests", expected=made, actual=other)
    manifest["vectors"][0]["hex"] = "00"
    assert (
        nnrp("compare-vector-manifests", expected=made, actual=save(other, manifest)).exit_code == 1
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("cache_key_hi", value) for value in (3, "03", "", "-1", "٣", str(2**64))),
        *(("profile_id", value) for value in (65536, -1, True, 1.0, None)),
        ("miss_reason", 2),
        ("recipe_type", "other"),
    ],
)
def test_bad_recipes(tmp_path, name, value):
    done = nnrp(
        "generate-vectors", recipe=recipes(tmp_path, **{name: value}), output=tmp_path / "o"
    )
    assert (done.exit_code, f"$.vectors[0].{name}" in done.stderr) == (1, True)
