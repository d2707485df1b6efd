//! One reading of a folder of skills.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::ops::Bound::{Included, Unbounded};
use std::path::{Path, PathBuf};

use mcp_sansio_driver::api::escape_path;
use mcp_sansio_driver::api::serde_json::Value;
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::error::SkillError;
use crate::frontmatter;

pub(crate) const SCHEME: &str = "skill://";
const MANIFEST: &str = "SKILL.md";

/// The extension has every host take a skill of so many files and bytes, and no more.
const MOST_FILES: usize = 512;
const MOST_BYTES: u64 = 16 << 20;

/// The files of all skills. Each key is what follows [`SCHEME`] in the file's URI, with no escapes.
pub(crate) struct Folder {
    pub(crate) files: BTreeMap<String, File>,
}

pub(crate) struct File {
    pub(crate) bytes: Vec<u8>,
    pub(crate) digest: String,
    pub(crate) media_type: &'static str,
    /// Only the `SKILL.md` of a skill has it.
    pub(crate) frontmatter: Option<Value>,
}

impl Folder {
    pub(crate) fn read(path: &Path) -> Result<Self, SkillError> {
        let mut found = find(path)?;
        let mut roots = Vec::from_iter(found.keys().filter_map(|it| root_of(it)).map(String::from));
        // A skill sorts before those that are nested in it, and so takes their files.
        roots.sort();
        let mut folder = Self { files: BTreeMap::new() };
        for root in roots {
            let members = Vec::from_iter(under(&found, &root).map(|(key, _)| key.clone()));
            folder.add_skill(members.iter().filter_map(|key| found.remove_entry(key)))?;
        }
        let is_misspelt = |file: &&PathBuf| {
            file.file_name().is_some_and(|name| name.eq_ignore_ascii_case(MANIFEST))
        };
        match found.values().find(is_misspelt) {
            Some(file) => Err(SkillError::new(file, "it must be called SKILL.md, in that case")),
            None => Ok(folder),
        }
    }

    /// The files that were added, removed or changed.
    pub(crate) fn changes_since<'a>(&'a self, old: &'a Self) -> Vec<&'a String> {
        let differs = |key: &&String| {
            self.files.get(*key).map(|it| &it.digest) != old.files.get(*key).map(|it| &it.digest)
        };
        let added = self.files.keys().filter(|key| !old.files.contains_key(*key));
        old.files.keys().filter(differs).chain(added).collect()
    }

    /// Reads the files of one skill, which include those of the skills that are nested in it.
    fn add_skill(
        &mut self,
        members: impl Iterator<Item = (String, PathBuf)>,
    ) -> Result<(), SkillError> {
        let members = Vec::from_iter(members);
        let outermost = members.iter().filter_map(|(key, _)| root_of(key)).min().map(String::from);
        let mut room = MOST_BYTES;
        for (count, (key, path)) in members.into_iter().enumerate() {
            if count == MOST_FILES {
                return Err(SkillError::new(&path, "its skill has more than 512 files"));
            }
            let bytes = read_at_most(&path, room + 1).map_err(|it| SkillError::new(&path, it))?;
            let too_large = || SkillError::new(&path, "its skill has more than 16 MiB");
            room = room.checked_sub(bytes.len() as u64).ok_or_else(too_large)?;

            let root = root_of(&key);
            let frontmatter =
                match root.map(|it| frontmatter::read(&bytes, name_of(it))).transpose() {
                    Ok(frontmatter) => frontmatter,
                    Err(why) if root == outermost.as_deref() => {
                        return Err(SkillError::new(&path, why));
                    }
                    // A skill may well have a template or a sample of this name among its files.
                    Err(why) => {
                        tracing::warn!(?path, why, "a nested SKILL.md is served only as a file");
                        None
                    }
                };
            let digest = format!("sha256:{}", hex::encode(Sha256::digest(&bytes)));
            let media_type = media_type(&path, &bytes);
            self.files.insert(key, File { bytes, digest, media_type, frontmatter });
        }
        Ok(())
    }
}

pub(crate) fn uri(key: &str) -> String {
    format!("{SCHEME}{}", escape_path(key))
}

/// The folder of the skill, if `key` is that of a `SKILL.md`.
pub(crate) fn root_of(key: &str) -> Option<&str> {
    key.strip_suffix(MANIFEST)?.strip_suffix('/')
}

/// The last segment of a key.
pub(crate) fn name_of(key: &str) -> &str {
    key.rsplit_once('/').map_or(key, |(_, name)| name)
}

/// The entries that lie in `folder`, at any depth.
pub(crate) fn under<'a, T>(
    entries: &'a BTreeMap<String, T>,
    folder: &str,
) -> impl Iterator<Item = (&'a String, &'a T)> + use<'a, T> {
    let prefix = format!("{folder}/");
    let rest = entries.range::<str, _>((Included(prefix.as_str()), Unbounded));
    rest.take_while(move |(key, _)| key.starts_with(&prefix))
}

/// The text of a file, if it is text.
fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

/// The path of each file that is not hidden, by its key.
fn find(folder: &Path) -> Result<BTreeMap<String, PathBuf>, SkillError> {
    let real = |path: &Path| path.canonicalize().map_err(|it| SkillError::new(path, it));
    let root = real(folder)?;
    if !root.is_dir() {
        return Err(SkillError::new(folder, "it is not a folder"));
    }
    // The keys of a folder that is itself a skill begin with its name.
    let base = root.parent().filter(|_| root.join(MANIFEST).is_file()).unwrap_or(&root);
    let is_hidden = |path: &Path| {
        path != root && path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."))
    };
    let walk = WalkDir::new(&root).follow_links(true).into_iter();

    let mut found = BTreeMap::new();
    for entry in walk.filter_entry(|it: &DirEntry| !is_hidden(it.path())) {
        let entry = match entry {
            Ok(entry) => entry,
            // An editor's lock file is a hidden link that leads nowhere.
            Err(error) if error.path().is_some_and(is_hidden) => continue,
            Err(error) => return Err(SkillError::new(error.path().unwrap_or(&root), &error)),
        };
        let path = entry.path();
        if entry.path_is_symlink() && !real(path)?.starts_with(&root) {
            return Err(SkillError::new(path, "it is a link that leads out of the folder"));
        }
        if entry.file_type().is_file() {
            let names = path.iter().skip(base.iter().count()).map(|name| name.to_str());
            let names: Option<Vec<&str>> = names.collect();
            let names = names.ok_or_else(|| SkillError::new(path, "its name is not Unicode"))?;
            found.insert(names.join("/"), path.to_owned());
        }
    }
    Ok(found)
}

fn read_at_most(path: &Path, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    fs::File::open(path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn media_type(path: &Path, bytes: &[u8]) -> &'static str {
    let guess = mime_guess::from_path(path).first_raw();
    match as_text(bytes) {
        // The extensions of some scripts, such as `.ts`, are also those of video.
        Some(_) => guess.filter(|it| !it.starts_with("video/")).unwrap_or("text/plain"),
        None => guess.unwrap_or("application/octet-stream"),
    }
}
