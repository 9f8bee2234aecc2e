//! Plants the bugs of `planted-bugs.txt` in a copy of ottla's source, and prints their names. Each is off
//! unless the variable `PLANTED_BUG` names it.
//!
//! This uses only the standard library, so that `scripts/plant-bugs` can compile it before ottla.

use std::collections::BTreeMap;
use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs, io};

const LIST: &str = include_str!("planted-bugs.txt");

const SWITCH: &str = r#"
fn planted(bug: &str) -> bool {
    static CHOSEN: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    CHOSEN.get_or_init(|| std::env::var("PLANTED_BUG").unwrap_or_default()) == bug
}
"#;

/// The text of each file.
type Sources = BTreeMap<PathBuf, String>;

/// One replacement. A bug can consist of several.
struct Edit<'a> {
    bug: &'a str,
    snippet: &'a str,
    replacement: &'a str,
}

fn main() -> ExitCode {
    let outcome = match &Vec::from_iter(env::args_os().skip(1))[..] {
        [folder] => plant_in(Path::new(folder)),
        _ => Err("usage: plant COPY_OF_SRC".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn plant_in(folder: &Path) -> Result<(), Box<dyn Error>> {
    let (edits, mut sources) = (parse(LIST)?, read_sources(folder)?);
    plant(&edits, &mut sources)?;
    sources.get_mut(&folder.join("lib.rs")).ok_or("that folder has no lib.rs")?.push_str(SWITCH);
    for (path, text) in &sources {
        fs::write(path, text)?;
    }
    let mut bugs = Vec::from_iter(edits.iter().map(|edit| edit.bug));
    bugs.dedup();
    println!("{}", bugs.join("\n"));
    Ok(())
}

fn parse(list: &str) -> Result<Vec<Edit<'_>>, String> {
    let (mut edits, mut bug) = (Vec::new(), None);
    let mut lines = list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    while let Some(line) = lines.next() {
        match (line.split_once(' '), bug) {
            (Some(("bug", name)), _) => bug = Some(name),
            (Some(("-", snippet)), Some(bug)) => {
                let replacement = lines.next().and_then(|line| line.strip_prefix("+ "));
                let replacement = replacement.filter(|text| text.contains("PLANTED"));
                let replacement =
                    replacement.ok_or(format!("{bug}: a `+` line with PLANTED must follow {line:?}"))?;
                edits.push(Edit { bug, snippet, replacement });
            }
            _ => return Err(format!("expected `bug NAME`, and then `- SNIPPET`, but found {line:?}")),
        }
    }
    Ok(edits)
}

fn read_sources(folder: &Path) -> io::Result<Sources> {
    let mut sources = Sources::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            sources.extend(read_sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(path.clone(), fs::read_to_string(path)?);
        }
    }
    Ok(sources)
}

/// Fails with every snippet that does not match exactly once.
fn plant(edits: &[Edit<'_>], sources: &mut Sources) -> Result<(), String> {
    let mut stripped =
        BTreeMap::from_iter(sources.iter().map(|(path, text)| (path.clone(), strip_whitespace(text))));
    let mut errors = Vec::new();
    for Edit { bug, snippet, replacement } in edits {
        let wanted = strip_whitespace(snippet);
        let matches = stripped
            .iter()
            .flat_map(|(path, text)| text.match_indices(&wanted).map(|(at, _)| (path.clone(), at)));
        match &Vec::from_iter(matches)[..] {
            [(path, at)] => {
                let text = sources.entry(path.clone()).or_default();
                let span = span_in(text, *at..at + wanted.len());
                let switch = format!("crate::planted({bug:?})");
                let replacement =
                    replacement.replace("PLANTED", &switch).replace("SNIPPET", &text[span.clone()]);
                text.replace_range(span, &replacement);
                stripped.insert(path.clone(), strip_whitespace(text));
            }
            matches => errors.push(format!("{bug}: {} places match `{snippet}`", matches.len())),
        }
    }
    if errors.is_empty() {
        return Ok(());
    }
    Err(format!(
        "{}\nchange each snippet in reliability/planted-bugs.txt to match one place",
        errors.join("\n")
    ))
}

fn strip_whitespace(text: &str) -> String {
    text.split_ascii_whitespace().collect()
}

/// Converts a range of the text without whitespace to a range of the original text.
fn span_in(text: &str, stripped: Range<usize>) -> Range<usize> {
    let kept = text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    let positions = Vec::from_iter(kept.map(|(position, _)| position));
    positions[stripped.start]..positions[stripped.end - 1] + 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plant_one(list: &str, text: &str) -> Result<String, String> {
        let mut sources = Sources::from([("a.rs".into(), text.to_owned())]);
        plant(&parse(list)?, &mut sources).map(|()| sources.into_values().collect())
    }

    #[test]
    fn every_snippet_matches_one_place_in_the_source() {
        let mut sources = read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../src")).unwrap();
        let outcome = plant(&parse(LIST).unwrap(), &mut sources);
        assert!(outcome.is_ok(), "{}", outcome.unwrap_err());
    }

    #[test]
    fn a_snippet_matches_whatever_its_whitespace_but_only_once() {
        let list = "bug b\n- x.is_ok()\n+ SNIPPET || PLANTED";
        let planted = plant_one(list, "é; if x\n    .is_ok() {}");
        assert_eq!(planted.unwrap(), "é; if x\n    .is_ok() || crate::planted(\"b\") {}");
        assert!(plant_one(list, "y").unwrap_err().starts_with("b: 0 places"));
        assert!(plant_one(list, "x.is_ok() && x.is_ok()").unwrap_err().starts_with("b: 2 places"));
        assert!(plant_one("bug b\n- x\n+ y", "x").unwrap_err().contains("PLANTED"));
    }
}
