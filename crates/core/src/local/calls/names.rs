//! Finds a session's calls by the ids that its client gave them.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::Call;
use crate::ids::{CallId, SessionId};
use crate::json::Raw;
use crate::table::{Id, Key, Table};

/// The newest call is filed only when another comes, so one that is answered at once never is.
/// That saves a small call in a session 1,500 instructions.
#[derive(Default)]
pub(super) struct Names {
    newest: Option<CallId>,
    filed: BTreeSet<Entry>,
}

type Entry = (SessionId, Vec<u8>, CallId);

impl Names {
    pub(super) fn add(&mut self, calls: &Table<CallId, Call>, id: CallId) {
        self.file_newest(calls);
        self.newest = Some(id);
    }

    pub(super) fn remove(&mut self, id: CallId, call: &Call) {
        if self.newest.take_if(|newest| *newest == id).is_none()
            && let Some(entry) = entry(id, call)
        {
            self.filed.remove(&entry);
        }
    }

    /// The session's calls that have this id. Clients repeat ids, so there can be several.
    pub(super) fn find(
        &mut self,
        calls: &Table<CallId, Call>,
        session: SessionId,
        id: Raw<'_>,
    ) -> Vec<CallId> {
        self.file_newest(calls);
        let first = (session, id.id_key(), CallId::wrap(Key::MIN));
        let is_named = |entry: &&Entry| entry.0 == first.0 && entry.1 == first.1;
        self.filed.range(&first..).take_while(is_named).map(|entry| entry.2).collect()
    }

    fn file_newest(&mut self, calls: &Table<CallId, Call>) {
        self.filed.extend(self.newest.take().and_then(|id| entry(id, &calls[id])));
    }
}

fn entry(id: CallId, call: &Call) -> Option<Entry> {
    Some((call.request.session()?, call.request.envelope().id()?.id_key(), id))
}
