//! How clients learn which arguments a tool wants in headers: they are refused, and list the tools.

use serde_json::{Value, json};

use super::Sim;
use super::exchange::Exchange;
use super::op::Op;

impl Sim {
    /// It is null unless the request must mirror arguments by it.
    pub(super) fn schema_for(&self, client: u8, method: &str, params: &Value) -> Value {
        let name = params["name"]
            .as_str()
            .filter(|_| method == "tools/call" && self.client(client).is_modern());
        name.and_then(|name| self.schemas.get(name)).cloned().unwrap_or_default()
    }

    /// Takes an exchange that has just ended.
    pub(super) fn learn_headers(&mut self, index: usize) {
        let exchange = &self.exchanges[index];
        let Op::Call { client, server, ref method, ref params, .. } = exchange.op else {
            return;
        };
        let reply = || exchange.response().and_then(|it| it.messages().pop()).unwrap_or_default();
        if let Some(refused) = exchange.about {
            return self.take_page(refused, server, &reply()["result"]);
        }
        let is_unknown =
            method == "tools/call" && self.schema_for(client, method, params).is_null();
        if is_unknown && exchange.status() == Some(400) && reply()["error"]["code"] == -32020 {
            self.list_tools(index, server, json!({}));
        }
    }

    fn list_tools(&mut self, refused: usize, server: u8, params: Value) {
        let Exchange { client, line, .. } = &self.exchanges[refused];
        let (method, line) = ("tools/list", line.unwrap_or(0));
        let op = Op::Call {
            client: client.number,
            line,
            server,
            id: 0,
            method: method.into(),
            params: params.clone(),
        };
        let mut exchange = Exchange::new(&op, client.clone(), None);
        exchange.about = Some(refused);
        self.request(exchange, server, |it| it.message(json!(0), method, &params));
    }

    /// The call is made again, unless its line has moved on.
    fn take_page(&mut self, refused: usize, server: u8, page: &Value) {
        for tool in page["tools"].as_array().into_iter().flatten() {
            self.schemas.insert(
                tool["name"].as_str().unwrap_or_default().into(),
                tool["inputSchema"].clone(),
            );
        }
        let op = self.exchanges[refused].op.clone();
        let Op::Call { client, line, ref method, ref params, .. } = op else {
            return;
        };
        if !self.schema_for(client, method, params).is_null() {
            if self.line(line).first == Some(refused) {
                self.act_as_client(&op);
            }
        } else if page["nextCursor"].is_string() {
            self.list_tools(refused, server, json!({ "cursor": page["nextCursor"] }));
        }
    }
}
