//! What clients get: the files, a prompt, a search with its page, and word of each change.

use std::sync::Arc;

use mcp_sansio_tokio::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::folder::Folder;

pub(crate) const OWNER: &str = "owner";
const ROOT: &str = "kb:///";

#[derive(Deserialize, Serialize, JsonSchema)]
struct Note {
    /// The note's path in the folder.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Search {
    /// The text to look for, in any case.
    query: String,
}

#[derive(Serialize, JsonSchema)]
struct Hits {
    /// The first 20 notes that have the text.
    hits: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    uri: String,
    line: String,
}

pub(crate) fn all(folder: &Arc<Folder>) -> Result<Tools, OfferError> {
    let files = Resource::new("kb:///{+path}", "Notes and images")
        .list(with_state(folder, list))
        .complete("path", with_state(folder, complete));
    let resources = Resources::new().resource(files, with_state(folder, read))?.visible(is_visible);
    let prompt = Prompt::new("summarise", "Summarises a note.")
        .complete("path", with_state(folder, complete_note));
    Tools::new()
        .typed(Tool::new("search", "Finds notes."), with_state(folder, search))?
        .app("search", Resource::new("ui://kb/search", "Hits"), include_str!("search.html"))?
        .merge(resources)?
        .merge(Prompts::new().prompt(prompt, with_state(folder, summarise))?)
}

/// Tells listeners of each change, until the watcher is dropped.
pub(crate) fn publish_changes(
    folder: &Arc<Folder>,
    server: Server,
) -> notify::Result<notify::RecommendedWatcher> {
    folder.watch(move |edits| {
        for edit in &edits {
            server.publish(&Change::resource(&uri(&edit.path)).within(ROOT));
        }
        if edits.iter().any(|edit| edit.has_come_or_gone) {
            server.publish(&Change::resources());
        }
    })
}

fn is_visible(caller: Option<&Principal>, uri: &str) -> bool {
    // Some file systems ignore the case of a name.
    !uri.to_lowercase().starts_with("kb:///private/") || caller.is_some_and(|it| it.name() == OWNER)
}

fn read(folder: Arc<Folder>, _: BlockingCall, Note { path }: Note) -> Result<Contents, Failure> {
    Ok(Contents::text_or_bytes(folder.read(&path)?).media_type(media_type(&path)))
}

async fn list(
    folder: Arc<Folder>,
    _: Call,
    after: Option<Note>,
) -> Result<Vec<Listed<Note>>, Failure> {
    let listed = |path: &String| {
        Listed::new(Note { path: path.clone() }, path).with("mimeType", json!(media_type(path)))
    };
    Ok(folder.after(after.as_ref().map_or("", |it| &it.path), 500).iter().map(listed).collect())
}

async fn complete(folder: Arc<Folder>, _: Call, typed: Partial) -> Result<Vec<String>, Failure> {
    Ok(folder.starting_with(&typed.text))
}

async fn complete_note(
    folder: Arc<Folder>,
    call: Call,
    typed: Partial,
) -> Result<Vec<String>, Failure> {
    Ok(notes(&folder, &call, &typed.text).collect())
}

fn summarise(
    folder: Arc<Folder>,
    call: BlockingCall,
    Note { path }: Note,
) -> Result<Vec<Content>, Failure> {
    if notes(&folder, &call, &path).next().as_ref() != Some(&path) {
        return Err(Error::resource_not_found(&uri(&path)).into());
    }
    let text = String::from_utf8(folder.read(&path)?)?;
    let note = Content::embedded_text(&uri(&path), media_type(&path), &text);
    Ok(vec![note, Content::text("Summarise this note in three sentences.")])
}

fn search(folder: Arc<Folder>, call: BlockingCall, asked: Search) -> Result<Hits, Failure> {
    let query = asked.query.to_lowercase();
    let hit = |path: String| {
        let text = String::from_utf8(folder.read(&path).ok()?).ok()?;
        let line = text.lines().find(|line| line.to_lowercase().contains(&query))?;
        Some(Hit { uri: uri(&path), line: format!("{line:.200}") })
    };
    Ok(Hits { hits: notes(&folder, &call, "").filter_map(hit).take(20).collect() })
}

/// The notes that the caller sees. The library cannot tell that a tool or a prompt names resources.
fn notes(folder: &Folder, call: &Call, prefix: &str) -> impl Iterator<Item = String> {
    let is_note = |path: &String| media_type(path).starts_with("text/") && call.sees(&uri(path));
    folder.starting_with(prefix).into_iter().filter(is_note)
}

fn uri(path: &str) -> String {
    format!("{ROOT}{}", escape_path(path))
}

fn media_type(path: &str) -> &'static str {
    mime_guess::from_path(path).first_raw().unwrap_or("application/octet-stream")
}
