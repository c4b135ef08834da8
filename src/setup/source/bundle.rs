//! An MCP Bundle (`.mcpb`, formerly `.dxt`): a zip archive of a server and its `manifest.json`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};
use serde_json::Value;

use crate::Diagnostic;
use crate::platform::System;
use crate::platform::path_syntax::stays_inside;
use crate::platform::permissions::{executable_options, is_executable_in_archive};
use crate::setup::edit::ScratchFolder;
use crate::setup::template::reference;
use crate::setup::{Draft, DraftFolder};
use crate::util::json::{items, members};

const MAX_MANIFEST_BYTES: u64 = 16 << 20;
const MAX_UNPACKED_BYTES: u64 = 4 << 30;

type Error = Box<dyn std::error::Error>;

#[derive(Debug, PartialEq)]
pub struct Bundle {
    path: PathBuf,
    manifest: Value,
}

impl Bundle {
    pub fn is_file_name(text: &str) -> bool {
        [".mcpb", ".dxt"].iter().any(|extension| text.to_lowercase().ends_with(extension))
    }

    pub fn open(path: PathBuf) -> Result<Self, Diagnostic> {
        let mut manifest = None;
        each_entry(&path, |name, _, content| {
            if name == "manifest.json" {
                let text = io::read_to_string(content.take(MAX_MANIFEST_BYTES))?;
                manifest = Some(serde_json::from_str(text.trim_start_matches('\u{feff}'))?);
            }
            Ok(())
        })?;
        let manifest = manifest.ok_or_else(|| unusable(&path, "it has no manifest.json"))?;
        Ok(Self { path, manifest })
    }

    pub fn name(&self) -> &str {
        let stem = || self.path.file_stem()?.to_str();
        self.manifest["name"].as_str().or_else(stem).unwrap_or_default()
    }

    /// Gives a warning if the manifest lists the systems that the bundle is for, and leaves this one
    /// out. Many list only those that they were tried on, so it may run all the same.
    pub fn platform_warning(&self) -> Option<String> {
        let listed = items(&self.manifest["compatibility"]["platforms"]).filter_map(Value::as_str);
        let listed: Vec<_> = listed.collect();
        let own = System::CURRENT.node_name();
        if listed.is_empty() || listed.contains(&own) {
            return None;
        }
        let listed = listed.join(", ");
        Some(format!(
            "the bundle is made for {listed:.200}, not for {own}, so it may not work here"
        ))
    }

    /// Tells whether the manifest marks the value of this variable as a secret.
    pub fn is_sensitive(&self, variable: &str) -> bool {
        let filled_with = &self.manifest["server"]["mcp_config"]["env"][variable];
        members(&self.manifest["user_config"]).any(|(key, option)| {
            let is_its_variable = *filled_with == reference(&format!("user_config.{key}"))
                || variable == key.replace(|c: char| !c.is_alphanumeric(), "_").to_uppercase();
            is_its_variable && option["sensitive"] == true
        })
    }

    /// Unpacks the bundle into `scratch`. Only plain files and folders are made, so that nothing in
    /// the archive can lead out of that folder.
    pub fn unpack(&self, scratch: ScratchFolder) -> Result<Draft, Diagnostic> {
        let folder = scratch.path().join("bundle");
        let mut room = MAX_UNPACKED_BYTES;
        let server = &self.manifest["server"];
        let program =
            if server["type"] == "binary" { server["entry_point"].as_str() } else { None };
        each_entry(&self.path, |name, header, content| {
            if header.mode().is_symlink() || !stays_inside(name) {
                return Err("it holds a link, or a path that leads out of it".into());
            }
            let path = folder.join(name);
            if header.is_dir() {
                return Ok(fs::create_dir_all(path)?);
            }
            fs::create_dir_all(path.parent().unwrap_or(&folder))?;
            // An archive that was made on Windows marks nothing as executable.
            let is_program = is_executable_in_archive(header.mode().permissions())
                || program.is_some_and(|program| folder.join(program) == path);
            let mut options = if is_program { executable_options() } else { File::options() };
            let file = options.write(true).create(true).truncate(true).open(path);
            room -= io::copy(&mut content.take(room), &mut file?)?;
            if room == 0 { Err("it unpacks to more than 4 GiB".into()) } else { Ok(()) }
        })?;
        let version = self.manifest["version"].as_str().map(String::from);
        Ok(Draft {
            version,
            folder: Some(DraftFolder::Staged(scratch, folder)),
            ..Draft::default()
        })
    }
}

/// Calls `visit` with the path, header and content of each entry of a zip archive. The content's
/// checksum is verified as it is read.
fn each_entry(
    archive: &Path,
    mut visit: impl FnMut(&Path, &ZipFileHeaderRecord, &mut dyn Read) -> Result<(), Error>,
) -> Result<(), Diagnostic> {
    let mut read = || -> Result<(), Error> {
        let archive = ZipArchive::from_slice(fs::read(archive)?)?;
        for header in archive.entries() {
            let header = header?;
            let name = str::from_utf8(header.file_path().as_bytes())?.replace('\\', "/");
            let entry = archive.get_entry(header.wayfinder())?;
            let content: Box<dyn Read> = match header.compression_method() {
                CompressionMethod::STORE => Box::new(entry.data()),
                CompressionMethod::DEFLATE => Box::new(DeflateDecoder::new(entry.data())),
                _ => return Err("it is compressed by another method than deflate".into()),
            };
            let name = Path::new(name.trim_start_matches("./"));
            visit(name, &header, &mut entry.verifying_reader(content))?;
        }
        Ok(())
    };
    read().map_err(|error| unusable(archive, error))
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::new(format!("{} cannot be read as an MCP Bundle", path.display()))
        .cause(cause)
        .hint("check the path, or download it again")
}
