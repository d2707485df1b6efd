//! What clients ask of the skills.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use mcp_sansio_driver::api::serde_json::Value;
use mcp_sansio_driver::api::{Call, Contents, Error, Failure, Listed, json};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Skills;
use crate::folder::{File, Folder, SCHEME, name_of, root_of, under, uri};

/// How many skills a page has, and how many files the registry is given at a time.
const PAGE_SIZE: usize = 100;

/// The variables of the template.
#[derive(Deserialize, Serialize, JsonSchema)]
pub(crate) struct Key {
    path: String,
}

#[derive(Deserialize)]
pub(crate) struct Page {
    cursor: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Target {
    uri: String,
}

pub(crate) async fn read_file(
    skills: Skills,
    _: Call,
    Key { path }: Key,
) -> Result<Option<Contents>, Failure> {
    Ok(skills
        .current()
        .files
        .get(&path)
        .map(|file| Contents::text_or_bytes(&file.bytes).media_type(file.media_type)))
}

pub(crate) async fn list_files(
    skills: Skills,
    _: Call,
    after: Option<Key>,
) -> Result<Vec<Listed<Key>>, Failure> {
    let (folder, after) = (skills.current(), after.map(|it| it.path).unwrap_or_default());
    let listed = |(key, file): (&String, &File)| {
        let bare = Listed::new(Key { path: key.clone() }, name_of(key));
        members(key, file).into_iter().fold(bare, |listed, (name, value)| listed.with(name, value))
    };
    Ok(folder.files.range((Excluded(after), Unbounded)).take(PAGE_SIZE).map(listed).collect())
}

/// A cursor is the URI of the last skill of its page. So it works on any replica, and names nothing hidden.
pub(crate) async fn list_skills(skills: Skills, call: Call, page: Page) -> Result<Value, Failure> {
    let foreign =
        || Error::invalid_params("the cursor is not one of this list; start again without one");
    let after = match page.cursor.filter(|it| !it.is_empty()) {
        Some(cursor) => key_of(&cursor).filter(|it| root_of(it).is_some()).ok_or_else(foreign)?,
        None => String::new(),
    };
    let folder = skills.current();
    let rest = folder.files.range((Excluded(after), Unbounded));
    let mut entries = rest.filter_map(|(key, _)| entry(&folder, key, &call));
    let page = Vec::from_iter(entries.by_ref().take(PAGE_SIZE));
    let mut result = cacheable("skills", json!(page));
    if let (Some(last), Some(_)) = (page.last(), entries.next()) {
        result["nextCursor"] = last["uri"].clone();
    }
    Ok(result)
}

pub(crate) async fn get_skill(skills: Skills, call: Call, of: Target) -> Result<Value, Failure> {
    let skill = key_of(&of.uri).and_then(|key| entry(&skills.current(), &key, &call));
    Ok(cacheable("skill", skill.ok_or_else(|| missing("skill", &of.uri))?))
}

/// A folder exists for a caller who sees a file in it, at any depth.
pub(crate) async fn read_directory(
    skills: Skills,
    call: Call,
    of: Target,
) -> Result<Value, Failure> {
    let (folder, key) = (skills.current(), key_of(&of.uri).unwrap_or_default());
    let parent = key.strip_suffix('/').unwrap_or(&key);
    let mut children = BTreeMap::new();
    for (key, file) in under(&folder.files, parent).filter(|(key, _)| call.sees(&uri(key))) {
        let (child, mut definition) = match key[parent.len() + 1..].split_once('/') {
            Some((name, _)) => {
                (format!("{parent}/{name}"), json!({ "name": name, "mimeType": "inode/directory" }))
            }
            None => (key.clone(), Value::from_iter(members(key, file))),
        };
        definition["uri"] = json!(uri(&child));
        children.insert(child, definition);
    }
    if children.is_empty() {
        return Err(missing("directory", &of.uri).into());
    }
    Ok(cacheable("resources", children.into_values().collect()))
}

/// The entry of the skill whose `SKILL.md` has this key. It must name all of the skill's files, so
/// a caller who cannot see one gets none.
fn entry(folder: &Folder, key: &str, call: &Call) -> Option<Value> {
    let frontmatter = folder.files.get(key)?.frontmatter.as_ref()?;
    let describe = |(key, file): (&String, &File)| {
        let uri = Some(uri(key)).filter(|uri| call.sees(uri))?;
        Some(json!({ "uri": uri, "digest": file.digest, "size": file.bytes.len() }))
    };
    let files = under(&folder.files, root_of(key)?).map(describe).collect::<Option<Vec<_>>>()?;
    Some(json!({ "uri": uri(key), "frontmatter": frontmatter, "resources": files }))
}

/// The members of a file's definition as a resource, but for its URI.
fn members(key: &str, file: &File) -> Vec<(&'static str, Value)> {
    let mut members = vec![("mimeType", json!(file.media_type)), ("size", json!(file.bytes.len()))];
    match &file.frontmatter {
        Some(fields) => members.extend(["name", "description"].map(|it| (it, fields[it].clone()))),
        None => members.push(("name", json!(name_of(key)))),
    }
    members
}

/// The extension demands a cache hint. This one is the transport's default for its own lists.
fn cacheable(key: &str, value: Value) -> Value {
    json!({ key: value, "ttlMs": 0, "cacheScope": "private" })
}

fn key_of(uri: &str) -> Option<String> {
    let (scheme, path) = uri.split_at_checked(SCHEME.len())?;
    let key = percent_decode_str(path).decode_utf8().ok()?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| key.into_owned())
}

fn missing(what: &str, uri: &str) -> Error {
    Error::invalid_params(format!("there is no {what} {:?}", format!("{uri:.200}")))
}
