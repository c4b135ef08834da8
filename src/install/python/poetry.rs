//! Translates Poetry's own way of writing dependencies into standard requirements.

use std::path::Path;

use pep440_rs::Version;
use serde_json::Value;

use super::requirements::file_url;

pub(super) fn requirements(dependencies: &Value, folder: &Path) -> Vec<String> {
    let all = dependencies.as_object().into_iter().flatten().filter(|(name, _)| *name != "python");
    all.flat_map(|(name, wanted)| {
        let variants = wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice);
        let needed = variants.iter().filter(|variant| variant["optional"] != true);
        needed.map(move |variant| requirement(name, variant, folder))
    })
    .collect()
}

fn requirement(name: &str, wanted: &Value, folder: &Path) -> String {
    let field = |key: &str| wanted[key].as_str();
    let extras: Vec<_> = super::toml_file::strings(&wanted["extras"]).collect();
    let extras = if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
    let what = if let Some(git) = field("git") {
        let revision = ["rev", "tag", "branch"].into_iter().find_map(field);
        let revision = revision.map(|revision| format!("@{revision}"));
        let inside = field("subdirectory").map(|inside| format!("#subdirectory={inside}"));
        format!(" @ git+{git}{}{}", revision.unwrap_or_default(), inside.unwrap_or_default())
    } else if let Some(url) = field("path").map(|path| file_url(&folder.join(path))) {
        format!(" @ {url}")
    } else if let Some(url) = field("url") {
        format!(" @ {url}")
    } else {
        range(wanted.as_str().or(field("version")).unwrap_or("*"))
    };
    let python = range(field("python").unwrap_or("*"));
    let markers: Vec<_> = (python.split(',').filter(|clause| !clause.is_empty()))
        .map(|clause| {
            let (relation, version) = split_relation(clause);
            format!("python_version {relation} '{version}'")
        })
        .chain(field("platform").map(|platform| format!("sys_platform == '{platform}'")))
        .chain(field("markers").map(|markers| format!("({markers})")))
        .collect();
    let separator = if markers.is_empty() { "" } else { " ; " };
    format!("{name}{extras}{what}{separator}{}", markers.join(" and "))
}

/// Translates a constraint. Standard ranges have no "or", so the last alternative, by custom the
/// newest, stands for all.
pub(super) fn range(constraint: &str) -> String {
    let last = constraint.rsplit('|').next().unwrap_or_default();
    let mut clauses = Vec::new();
    let mut pending = String::new();
    for word in last.split([',', ' ']).filter(|word| !matches!(*word, "" | "*")) {
        pending.push_str(word);
        if word.contains(|c: char| c.is_ascii_digit()) {
            clauses.push(clause(&std::mem::take(&mut pending)));
        }
    }
    clauses.join(",")
}

fn clause(written: &str) -> String {
    let (relation, version) = split_relation(written);
    let mut numbers = version
        .trim_end_matches(".*")
        .parse()
        .map_or(Vec::new(), |it: Version| it.release().to_vec());
    let last = numbers.len().saturating_sub(1);
    let fixed = match relation {
        "^" => numbers.iter().position(|&number| number > 0).unwrap_or(last),
        "~" => last.min(1),
        "" | "=" => return format!("=={version}"),
        _ => return written.into(),
    };
    numbers.truncate(fixed + 1);
    if let Some(number) = numbers.last_mut() {
        *number = number.saturating_add(1);
    }
    let limit: Vec<_> = numbers.iter().map(u64::to_string).collect();
    format!(">={version},<{}", limit.join("."))
}

fn split_relation(clause: &str) -> (&str, &str) {
    let clause = clause.trim();
    let (relation, version) =
        clause.split_at(clause.find(|c: char| c.is_ascii_alphanumeric()).unwrap_or(0));
    (relation.trim(), version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_poetry_means() {
        for (poetry, standard) in [
            ("^1.2.3", ">=1.2.3,<2"),
            ("^0.2.3", ">=0.2.3,<0.3"),
            ("^0.0", ">=0.0,<0.1"),
            ("~1.2.3", ">=1.2.3,<1.3"),
            ("~1", ">=1,<2"),
            ("~=1.2", "~=1.2"),
            ("1.2.*", "==1.2.*"),
            (">= 1.2 < 3", ">=1.2,<3"),
            ("^1 || ^2.0rc1", ">=2.0rc1,<3"),
            ("*", ""),
        ] {
            assert_eq!(range(poetry), standard);
        }
    }

    #[test]
    fn tables_become_extras_markers_and_addresses() {
        let dependencies = serde_json::json!({
            "python": "^3.10",
            "a": {"version": "^1", "extras": ["cli"], "python": "<3.11"},
            "b": {"version": "1", "optional": true},
            "c": {"git": "https://h/c.git", "tag": "v1"},
        });
        assert_eq!(
            requirements(&dependencies, Path::new("/")),
            ["a[cli]>=1,<2 ; python_version < '3.11'", "c @ git+https://h/c.git@v1"]
        );
    }
}
