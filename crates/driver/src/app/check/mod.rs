//! Checks arguments and answers against the rules of their schemas, with the feature `validation`.

#[cfg(feature = "validation")]
mod permit;
#[cfg(feature = "validation")]
mod validator;

use mcp_sansio::{Json, Misfit};

#[cfg(feature = "validation")]
pub(crate) use self::validator::Check;

/// Without the feature, no schema has a check.
#[cfg(not(feature = "validation"))]
pub(crate) enum Check {}

#[cfg(not(feature = "validation"))]
impl Check {
    pub(crate) fn new(_schema: &Json) -> Result<Option<Self>, String> {
        Ok(None)
    }

    pub(crate) fn run(&self, _text: &[u8]) -> Result<(), Misfit> {
        match *self {}
    }

    #[cfg(feature = "schemars")]
    pub(crate) fn several_faults(&self, _text: &[u8]) -> Option<Misfit> {
        match *self {}
    }
}

/// Checks the content of an answer. If the form's schema is not valid, no answer passes.
pub(super) fn answer(schema: &Json, content: &Json) -> Result<(), Misfit> {
    let check = Check::new(schema).map_err(|why| {
        Misfit::new("", format!("the server's form is not a valid schema: {why}"))
    })?;
    check.map_or(Ok(()), |it| it.run(content.as_bytes()))
}
