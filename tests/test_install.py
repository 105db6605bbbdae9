import sys

from tests.support import (
    ROOT,
    assert_same_pictures,
    clean_environment,
    read_folder,
    refusal,
    run,
    succeed,
)


def test_the_plain_install_samples_offline_without_pytorch(tmp_path, bundled):
    succeed(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    programs = clean_environment(tmp_path / "env", *tmp_path.glob("*.whl"))
    assert run(programs / "python", "-c", "import torch").returncode == 1
    options = "-n", 2, "--seed", 0, "--device", "cpu"
    succeed(programs / "ddpm-infer", *options, cwd=tmp_path, env={"HF_HUB_OFFLINE": "1"})
    assert_same_pictures(read_folder(tmp_path / "out"), bundled.sample(2, seed=0))
    for words, extra in (
        ("ddpm-train a -o b", "train"),
        ("ddpm-export a", "export"),
        ("ddpm-demo", "demo"),
    ):
        name, *rest = words.split()
        assert f".[{extra}]" in refusal(programs / name, *rest, cwd=tmp_path)
