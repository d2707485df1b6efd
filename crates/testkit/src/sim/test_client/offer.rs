//! Tools, resources, prompts and completion.

use std::collections::BTreeSet;
use std::mem::take;

use mcp_sansio::Error;
use serde_json::{Value, json};

use super::{TestClient, check};

impl TestClient {
    /// Calls a tool, and gives its result, which may have `isError`. It follows a task to its end.
    pub fn call(&mut self, name: &str, arguments: Value) -> Result<Value, Error> {
        self.invoke(json!({ "name": name, "arguments": arguments }), true)
    }

    /// Reads a resource, and gives the result, which has `contents`.
    pub fn read(&mut self, uri: &str) -> Result<Value, Error> {
        self.request("resources/read", json!({ "uri": uri }))
    }

    /// Gets a prompt, and gives the result, which has `messages`. Real clients send each argument
    /// as a string.
    pub fn get(&mut self, name: &str, arguments: Value) -> Result<Value, Error> {
        self.request("prompts/get", json!({ "name": name, "arguments": arguments }))
    }

    /// The values that are suggested when a user has typed `text` for the argument or variable
    /// `name`. `of` is a URI template if it has a `{`, and otherwise the name of a prompt.
    pub fn complete(&mut self, of: &str, name: &str, text: &str) -> Result<Vec<String>, Error> {
        self.complete_after(json!({}), of, name, text)
    }

    /// Does as [`complete`](Self::complete) does, for a user who has filled in other arguments or
    /// variables already. `given` has the text of each, by its name.
    pub fn complete_after(
        &mut self,
        given: Value,
        of: &str,
        name: &str,
        text: &str,
    ) -> Result<Vec<String>, Error> {
        let reference = if of.contains('{') {
            json!({ "type": "ref/resource", "uri": of })
        } else {
            json!({ "type": "ref/prompt", "name": of })
        };
        let argument = json!({ "name": name, "value": text });
        let params =
            json!({ "ref": reference, "argument": argument, "context": { "arguments": given } });
        let mut result = self.request("completion/complete", params)?;
        let values = serde_json::from_value(result["completion"]["values"].take());
        Ok(values.expect("a completion's values are strings"))
    }

    /// The tools on all pages of the list.
    pub fn tools(&mut self) -> Result<Vec<Value>, Error> {
        self.list("tools/list", "tools")
    }

    /// The resources on all pages of the list.
    pub fn resources(&mut self) -> Result<Vec<Value>, Error> {
        self.list("resources/list", "resources")
    }

    /// The URI templates on all pages of the list.
    pub fn templates(&mut self) -> Result<Vec<Value>, Error> {
        self.list("resources/templates/list", "resourceTemplates")
    }

    /// The prompts on all pages of the list.
    pub fn prompts(&mut self) -> Result<Vec<Value>, Error> {
        self.list("prompts/list", "prompts")
    }

    /// What all pages of `method` have under `key`. It panics if a cursor comes a second time.
    pub fn list(&mut self, method: &str, key: &str) -> Result<Vec<Value>, Error> {
        self.gather(method, key, |page| check::result(method, page, &Value::Null))
    }

    fn gather(
        &mut self,
        method: &str,
        key: &str,
        judge: impl Fn(&Value),
    ) -> Result<Vec<Value>, Error> {
        let (mut entries, mut cursors) = (Vec::new(), BTreeSet::new());
        let mut params = json!({});
        loop {
            let page = self.perform(method, params, &Value::Null)?;
            judge(&page);
            entries.extend(page[key].as_array().into_iter().flatten().cloned());
            let Some(cursor) = page["nextCursor"].as_str() else { return Ok(entries) };
            assert!(cursors.insert(cursor.to_owned()), "{method} repeats the cursor {cursor:?}");
            params = json!({ "cursor": cursor });
        }
    }

    /// Calls a tool. In 2026-07-28 its definition is needed first, for the headers that mirror
    /// arguments. In the handshake era it is needed only to judge the result.
    pub(super) fn invoke(&mut self, params: Value, follows_task: bool) -> Result<Value, Error> {
        let name = params["name"].clone();
        let known = (!self.revision.has_handshake()).then(|| self.tool(&name));
        let mut result =
            self.perform("tools/call", params, known.as_ref().unwrap_or(&Value::Null))?;
        if result["resultType"] == "task" {
            if !follows_task {
                return Ok(result);
            }
            result = self.follow(&result)?;
        }
        check::result("tools/call", &result, &known.unwrap_or_else(|| self.tool(&name)));
        Ok(result)
    }

    /// The definition of the tool with this name, or null if it is not listed. The list is not
    /// judged, since a client can call a tool without it.
    fn tool(&mut self, name: &Value) -> Value {
        let of_the_call = (take(&mut self.progress), take(&mut self.questions));
        let tools = self.gather("tools/list", "tools", |_| {}).unwrap_or_default();
        (self.progress, self.questions) = of_the_call;
        tools.into_iter().find(|tool| tool["name"] == *name).unwrap_or_default()
    }
}
