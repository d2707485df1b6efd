//! Tools that are plain functions, with schemas from their types.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, PoisonError};

use mcp_sansio::{Answer, Error, InputRequired, Json, Tool, ToolError, ToolFailure};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Tools;
use super::output::{ToolOutput, Write};
use super::runner::{add_check, define};
use crate::app::{Call, Check, Handler};
use crate::offer::function::{Function, log};
use crate::offer::schema::Input;

impl Tools {
    /// Adds a function as a tool. It needs the feature `schemars`.
    ///
    /// An async function takes a [`Call`], and one that blocks takes a [`BlockingCall`](crate::api::BlockingCall). A second
    /// parameter, if there is one, gets the arguments, and its type gives `inputSchema`. The
    /// function returns a `Result` whose error is a [`ToolFailure`], and whose value is:
    ///
    /// | Value | Result |
    /// |---|---|
    /// | A string, or `()` | That text, or no content |
    /// | Any other `Serialize + JsonSchema` | `structuredContent`, and the same as text. The type gives `outputSchema` |
    /// | A [`Reply`](crate::api::Reply) | Its value as `structuredContent`, with your own text or `_meta` |
    /// | [`Content`](crate::api::Content), or a `Vec` of it | Those blocks |
    /// | [`Json`] | The whole result, as it is |
    ///
    /// ```
    /// # use mcp_sansio_driver::api::*;
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Read {
    ///     /// The page's number.
    ///     page: u32,
    /// }
    ///
    /// let tools = Tools::new()
    ///     .typed(Tool::new("ping", "Answers."), async |_: Call| Ok("pong"))?
    ///     .typed(Tool::new("read", "Reads a page."), |_: BlockingCall, Read { page }| {
    ///         Ok(std::fs::read_to_string(format!("book/{page}.txt"))?)
    ///     })?;
    /// # Ok::<(), ToolError>(())
    /// ```
    pub fn typed<M: 'static, O, F>(self, definition: Tool, function: F) -> Result<Self, ToolError>
    where
        F: Function<M, Input: DeserializeOwned + JsonSchema, Output: ToolOutput<O>>,
    {
        let input = F::HAS_INPUT.then(Input::of::<F::Input>);
        let definition = match &input {
            Some(input) => definition.with("inputSchema", input.listed()).read_by(input.reader()),
            None => definition,
        };
        let (definition, write) = F::Output::describe(definition);
        let handler = Typed { function: Arc::new(function), write, marker: PhantomData };
        let Some(input) = input else {
            return self.tool(definition, handler);
        };
        let mut definition = define(definition, Some(input.schema()))?;
        let refused = |why| ToolError::Definition(definition.name().into(), why);
        input.check_meaning::<F::Input>().map_err(refused)?;
        if let Some(rules) = input.rules() {
            add_check(&mut definition, &rules)?;
        }
        self.with_runner(definition, handler)
    }
}

impl Call {
    /// Asks the user to fill in a form, whose fields are those of `T`. It needs the feature
    /// `schemars`. Return the error with `?`: the tool then runs again, and this gives the answer.
    ///
    /// The fields must be strings, numbers, booleans, enums without data or lists of such an enum.
    /// Any other fails the call, with an error that names it. An answer counts only
    /// for the same `key`, `message` and form: see [`InputRequired::answer`].
    pub fn ask<T: DeserializeOwned + JsonSchema>(
        &self,
        key: &str,
        message: &str,
    ) -> Result<Answer<T>, InputRequired> {
        let input = Input::of::<T>();
        let question = InputRequired::new().elicit(key, message, input.form());
        question.answer_by(self, &input.schema(), input.make_reader)
    }

    /// Asks the user to open `url`, as [`ask`](Self::ask) asks for a form. Accepting says that they
    /// agreed to open it, and not that they are done. See [`InputRequired::elicit_url`].
    pub fn ask_url(
        &self,
        key: &str,
        message: &str,
        url: &str,
    ) -> Result<Answer<()>, InputRequired> {
        InputRequired::new().elicit_url(key, message, url).answer(self)
    }
}

struct Typed<F: Function<M>, M> {
    function: Arc<F>,
    write: Write<F::Output>,
    marker: PhantomData<fn() -> M>,
}

impl<F: Function<M, Input: DeserializeOwned + JsonSchema>, M: 'static> Handler for Typed<F, M> {
    fn call(&self, call: Call) -> impl Future<Output = Result<Json, Error>> + Send {
        let write = self.write;
        let finish =
            move |outcome: Result<F::Output, ToolFailure>| outcome.and_then(write).or_else(fail);
        let read = |call: &Call| {
            call.tool_arguments().map_err(|first| all_faults::<F::Input>(call).unwrap_or(first))
        };
        F::run(&self.function, call, read, finish)
    }
}

/// The faults of arguments that do not fill a `T`, if they have several. serde stops at the first.
///
/// The type's check is built at its first failure, so that a tool which needs none pays for none.
fn all_faults<T: DeserializeOwned + JsonSchema + 'static>(call: &Call) -> Option<ToolFailure> {
    static CHECKS: Mutex<BTreeMap<TypeId, Option<Arc<Check>>>> = Mutex::new(BTreeMap::new());
    let checks = || CHECKS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = checks().get(&TypeId::of::<T>()).cloned();
    let check = known.unwrap_or_else(|| {
        let check = Check::new(&Input::of::<T>().schema()).ok().flatten().map(Arc::new);
        checks().entry(TypeId::of::<T>()).or_insert(check).clone()
    });
    Some(check?.several_faults(call.argument_text())?.into())
}

fn fail(failure: ToolFailure) -> Result<Json, Error> {
    log(&failure, "a tool");
    failure.into_outcome()
}
