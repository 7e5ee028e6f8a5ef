import subprocess

from neighborprobe.scheduling.activation import quicken_activation


def test_activation_sets_the_path_and_runs_the_packages_scripts_or_else_asks_conda(tmp_path):
    files = {
        "conda/bin/activate": "slow",
        "conda/etc/profile.d/conda.sh": 'conda() { echo conda "$@"; }',
        "env/conda-meta/history": "",
        "env/etc/conda/activate.d/mkl.sh": "export LAYER=$CONDA_PREFIX/mkl",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    quicken_activation(tmp_path / "conda")

    def activated(name):
        command = f'source conda/bin/activate {name}; echo "${{PATH%%:*}} $LAYER"'
        return subprocess.check_output(["bash", "-c", command], cwd=tmp_path, text=True).split()

    assert activated("env") == [f"{tmp_path}/env/bin", f"{tmp_path}/env/mkl"]
    assert activated("by_name")[:3] == ["conda", "activate", "by_name"]
