"""What a user has held out stays held out, in every family that reads a folder."""

import pytest

import rllib_parse

FORMATS = {
    "chart": ("mrg", "", "(S (NP-SBJ (NN {})) (VP (VB fell)))\n"),
    "dependency": ("conllu", "", "1\t{}\t_\tNOUN\t_\t_\t0\troot\t_\t_\n\n"),
    "latent": ("csv", "text,label\n", "{} fell,good\n"),
}


def task_of(folder, env, sizes):
    suffix, header, form = FORMATS[env]
    for number, (name, size) in enumerate(sizes.items()):
        (path := folder / f"{name}.{suffix}").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(header + "".join(form.format(f"w{number}x{row}") for row in range(size)))
    return rllib_parse.load_task(folder, env=env)


@pytest.mark.parametrize("env", FORMATS)
@pytest.mark.parametrize(
    "names", [("train/a", "validation/a", "test/a"), ("x-train", "x-dev", "x-test"), ("a", "Val/b/a", "TEST")]
)
def test_files_and_folders_name_splits(tmp_path, env, names):
    task = task_of(tmp_path, env, dict(zip(names, (20, 10, 5), strict=True)))
    assert task.split_sizes() == {"train": 20, "validation": 10, "test": 5}


@pytest.mark.parametrize("env", FORMATS)
def test_a_missing_split_is_taken_from_train(tmp_path, env):
    sizes = task_of(tmp_path, env, {"train": 60, "test": 20}).split_sizes()
    assert sizes["test"] == 20 and 0 < sizes["validation"] < 15


@pytest.mark.parametrize("env", FORMATS)
def test_a_file_that_is_alone_is_shared_out_whatever_its_name(tmp_path, env):
    assert all(task_of(tmp_path / "test", env, {"test": 60}).split_sizes().values())


def test_dependency_labels_come_from_train_alone(tmp_path):
    row = "1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n2\tb\t_\tX\t_\t_\t1\t{}\t_\t_\n\n"
    for split, label in {"train": "obj", "dev": "obj", "test": "secret"}.items():
        (tmp_path / f"{split}.conllu").write_text(row.format(label))
    assert rllib_parse.load_task(tmp_path, env="dependency").grammar.labels == ["root", "obj"]
