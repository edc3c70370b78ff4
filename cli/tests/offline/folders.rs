//! `-f` with a folder.

use std::fs;

use crate::{EXAMPLE, Run, keelson, shrunk};

fn with_folder(files: &[(&str, &str)], arguments: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("deeper.yaml")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    keelson(&arguments.replace("FOLDER", folder.path().to_str().unwrap()), "")
}

#[test]
fn its_files_count_as_one() {
    let shrunk = shrunk();
    let (secret, manifest) = shrunk.split_once("\n---\n").unwrap();
    let manifest = format!("\u{feff}{manifest}");
    let files =
        [("a.yml", secret), ("b.yaml", ""), ("c.yaml", &manifest), ("README.md", "{"), ("deeper.yaml/d.yaml", "{")];
    let (run, whole) =
        (with_folder(&files, "plan -f FOLDER --from old.yaml"), keelson("plan -f new.yaml --from old.yaml", &shrunk));
    assert_eq!((run.code, &run.stdout), (0, &whole.stdout), "{}", run.stderr);
    assert_eq!(with_folder(&files, "validate -f FOLDER").code, 0);
}

#[test]
fn a_problem_names_its_own_file_and_line() {
    let edited = EXAMPLE.replace("10.77.0.0", "10.78.0.0");
    let alone = keelson("plan -f new.yaml --from old.yaml", &edited).stderr;
    let run = with_folder(&[("a.yaml", "# one\n# two\n"), ("new.yaml", &edited)], "plan -f FOLDER --from old.yaml");
    assert!(
        alone.starts_with("new.yaml:") && run.stderr.contains(alone.lines().next().unwrap()),
        "{alone}\n{}",
        run.stderr
    );
}

#[test]
fn a_copy_of_a_manifest_or_a_folder_with_none_is_refused() {
    let run = with_folder(&[("a.yaml", EXAMPLE), ("a copy.yaml", EXAMPLE)], "validate -f FOLDER");
    assert!(run.code == 1 && run.stderr.contains("a copy.yaml has one of the same name"), "{}", run.stderr);
    // It would otherwise plan the deletion of everything.
    let run = with_folder(&[], "plan -f FOLDER --from old.yaml");
    assert!(run.code == 1 && run.stderr.contains("has no .yaml"), "{}", run.stderr);
}

#[test]
fn a_folder_that_another_tool_would_read_differently_is_refused() {
    for (other, words) in [("deeper.yaml/b.yaml", "subfolders are not read"), ("kustomization.yaml", "kustomize build")]
    {
        let run = with_folder(&[("a.yaml", EXAMPLE), (other, EXAMPLE)], "plan -f FOLDER --from old.yaml");
        assert!(run.code == 1 && run.stderr.contains(words), "{}", run.stderr);
    }
}
