//! Visits the schemas within a JSON Schema.

use alloc::string::String;

use crate::json::Raw;

/// One schema within another.
#[derive(Clone, Copy)]
pub(crate) struct Subschema<'a> {
    pub(crate) schema: Raw<'a>,
    /// The names that lead to it, if `properties` alone does.
    pub(crate) path: Option<&'a [String]>,
    pub(crate) is_property: bool,
}

impl<'a> Subschema<'a> {
    pub(crate) fn root(schema: Raw<'a>) -> Self {
        Self { schema, path: Some(&[]), is_property: false }
    }

    /// Visits this one and then those within it, in the order of the text.
    pub(crate) fn walk(self, visit: &mut dyn FnMut(Subschema<'_>)) {
        let other = |schema: Raw<'a>| Subschema { schema, path: None, is_property: false };
        visit(self);
        for item in self.schema.items() {
            other(item).walk(visit);
        }
        for (keyword, value) in self.schema.fields() {
            match &*keyword {
                b"properties" => {
                    for (name, schema) in value.members() {
                        let name = [name.parse::<String>().unwrap_or_default()];
                        let path = self.path.map(|it| [it, &name].concat());
                        Subschema { schema, path: path.as_deref(), is_property: true }.walk(visit);
                    }
                }
                // Their keys are names, not keywords.
                b"$defs" | b"definitions" | b"patternProperties" | b"dependentSchemas" => {
                    value.members().for_each(|(_, schema)| other(schema).walk(visit));
                }
                // These hold data, not schemas.
                b"const" | b"default" | b"enum" | b"examples" | b"dependentRequired" => {}
                _ => other(value).walk(visit),
            }
        }
    }
}
