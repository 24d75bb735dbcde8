//! Collects the schemas of the wire types that the operations name.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::model::SaleSpec;

#[derive(Default)]
pub struct Schemas(BTreeMap<String, Value>);

impl Schemas {
    /// Adds a type and all that it holds, and gives a reference to it.
    pub fn add<T: ToSchema>(&mut self) -> Value {
        let mut found = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut found);
        self.0.extend(found.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!({"$ref": format!("#/components/schemas/{}", T::name())})
    }

    pub fn extend(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn finish(self) -> Value {
        let mut schemas: Value = self.0.iter().map(|(name, schema)| (name, self.flatten(schema))).collect();
        for name in SaleSpec::IGNORED {
            schemas["SaleSpec"]["properties"][name] =
                json!({"description": "Ignored, so that a sale can be sent back."});
        }
        schemas
    }

    /// `#[serde(flatten)]` is derived as `allOf`, in which a part that denies unknown fields would deny the others'.
    fn flatten(&self, schema: &Value) -> Value {
        if let Some(name) = schema["$ref"].as_str().and_then(|pointer| pointer.rsplit('/').next()) {
            return self.flatten(&self.0[name]);
        }
        let Some(parts) = schema["allOf"].as_array() else { return schema.clone() };
        let parts: Vec<_> = parts.iter().map(|part| self.flatten(part)).collect();
        let properties = parts.iter().filter_map(|part| part["properties"].as_object()).flatten();
        let required = parts.iter().filter_map(|part| part["required"].as_array()).flatten();
        let mut whole = json!({
            "type": "object",
            "properties": properties.map(|(name, field)| (name, field.clone())).collect::<Value>(),
            "required": required.cloned().collect::<Value>(),
        });
        if let Some(description) = schema.get("description") {
            whole["description"] = description.clone();
        }
        whole
    }
}

/// Rewrites, in every schema under `value`, two forms that client generators misread. Validation is unchanged.
pub fn adapt_for_generators(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(adapt_for_generators),
        Value::Object(members) => members.values_mut().for_each(adapt_for_generators),
        _ => return,
    }
    // openapi-typescript reads a bare `type: object` as an object that admits no key.
    let is_object = value["type"] == "object" || value["type"][0] == "object";
    if is_object && value["properties"].is_null() && value["additionalProperties"].is_null() {
        value["additionalProperties"] = true.into();
    }
    // It makes a property with a `default` required, which is wrong for a request body: the schemas that reject
    // unknown fields. It does not look for the keyword in a subschema.
    if value["additionalProperties"] == false {
        let properties = value.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, property) in properties.filter(|(_, property)| property.get("default").is_some()) {
            let description = property.as_object_mut().and_then(|keywords| keywords.remove("description"));
            *property = json!({"oneOf": [property.take()]});
            if let Some(description) = description {
                property["description"] = description;
            }
        }
    }
}
