//! Describes one route. What follows from its path and its credentials is filled in here.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use utoipa::{IntoParams, PartialSchema, ToSchema, openapi::path::ParameterIn};

use super::Schemas;
use crate::{
    guard::Scope,
    http::answer::ProblemDocument,
    model::{BlockKind, BuyerId, Code, ItemId, Key, OrderId, Page, Paging, Reference, SaleId},
};

/// What any request to either API can meet.
const ANYWHERE: [Code; 5] = [Code::InvalidRequest, Code::NotFound, Code::TooLarge, Code::TooSlow, Code::Unavailable];

pub struct Operation {
    json: Value,
    parameters: Vec<Value>,
    refusals: BTreeSet<Code>,
    schemas: Schemas,
}

impl Operation {
    pub fn new(tag: &str, id: &str, summary: &str) -> Self {
        let json = json!({"tags": [tag], "operationId": id, "summary": summary, "security": []});
        Self { json, parameters: Vec::new(), refusals: BTreeSet::new(), schemas: Schemas::default() }
    }

    pub fn explain(mut self, text: &str) -> Self {
        self.json["description"] = text.into();
        self
    }

    pub fn for_key(mut self, needed: Scope) -> Self {
        let keys = [(Scope::Read, "read_key"), (Scope::Shop, "shop_key"), (Scope::Admin, "admin_key")];
        self.json["security"] =
            keys.iter().filter(|(scope, _)| *scope >= needed).map(|key| json!({key.1: []})).collect();
        self.refusals.extend((needed > Scope::Read).then_some(Code::Forbidden));
        self.refuses(&ANYWHERE).refuses(&[Code::Unauthenticated])
    }

    pub fn for_anyone(self) -> Self {
        self.refuses(&ANYWHERE).refuses(&[Code::Blocked, Code::RateLimited, Code::SaleNotFound])
    }

    pub fn for_buyer(mut self) -> Self {
        self.json["security"] = json!([{"buyer_token": []}]);
        self.for_anyone().refuses(&[Code::Unauthenticated])
    }

    pub fn refuses(mut self, codes: &[Code]) -> Self {
        self.refusals.extend(codes);
        self
    }

    pub fn query<T: IntoParams>(mut self) -> Self {
        for mut parameter in T::into_params(|| Some(ParameterIn::Query)).iter().map(|parameter| json!(parameter)) {
            // An `Option` is derived as "this or null", but a query has no null.
            let schema = &mut parameter["schema"];
            if let Some(this) = schema.pointer("/oneOf/0").cloned() {
                *schema = this;
            } else if let Some(this) = schema.pointer("/type/0").cloned() {
                schema["type"] = this;
            }
            self.parameters.push(parameter);
        }
        self
    }

    /// A parameter of plain text. `place` is `query` or `header`.
    pub fn takes(mut self, place: &str, name: &str, required: bool, description: &str) -> Self {
        self.parameters.push(parameter(place, name, required, description, json!({"type": "string"})));
        self
    }

    pub fn get_query_names(&self) -> Vec<String> {
        let parameters = self.parameters.iter().filter(|parameter| parameter["in"] == "query");
        parameters.filter_map(|parameter| parameter["name"].as_str().map(str::to_owned)).collect()
    }

    pub fn idempotency_key(mut self) -> Self {
        let description = "A value of your own, bare or in double quotes. A retry sends the same one.";
        let mut key = parameter("header", "Idempotency-Key", true, description, self.schemas.add::<Key>());
        key["example"] = "7c1e4b0a".into();
        self.parameters.push(key);
        self.refuses(&[Code::IdempotencyKeyRequired, Code::IdempotencyKeyReused])
    }

    pub fn body<T: ToSchema>(mut self) -> Self {
        self.json["requestBody"] = json!({"required": true, "content": as_json(self.schemas.add::<T>())});
        self
    }

    /// A body that this route takes otherwise than its type says.
    pub fn changed_body<T: ToSchema>(self, change: impl FnOnce(&mut Value)) -> Self {
        let (mut operation, mut schema) = (self.body::<T>(), json!(T::schema()));
        change(&mut schema);
        operation.json["requestBody"]["content"] = as_json(schema);
        operation
    }

    pub fn optional_body<T: ToSchema>(self) -> Self {
        let mut operation = self.body::<T>();
        operation.json["requestBody"]["required"] = false.into();
        operation
    }

    pub fn answers<T: ToSchema>(mut self, status: u16, description: &str) -> Self {
        let content = as_json(self.schemas.add::<T>());
        self.answers_with(status, description, content)
    }

    pub fn answers_nothing(mut self, status: u16, description: &str) -> Self {
        self.json["responses"][status.to_string()] = json!({"description": description});
        self
    }

    /// A 200 that is not one of the wire types.
    pub fn answers_file(self, media_type: &str, description: &str) -> Self {
        let schema = match media_type {
            "application/json" => json!({"type": "object"}),
            _ if media_type.starts_with("text/") => json!({"type": "string"}),
            _ => json!({"type": "string", "format": "binary"}),
        };
        self.answers_with(200, description, json!({media_type: {"schema": schema}}))
    }

    pub fn answers_list<T: ToSchema>(mut self, description: &str) -> Self {
        let mut page = json!(Page::<String>::schema());
        page["properties"]["data"]["items"] = self.schemas.add::<T>();
        self.answers_with(200, description, as_json(page))
    }

    pub fn answers_in_pages<T: ToSchema>(self, description: &str) -> Self {
        self.query::<Paging>().answers_list::<T>(description)
    }

    fn answers_with(mut self, status: u16, description: &str, content: Value) -> Self {
        self.json["responses"][status.to_string()] = json!({"description": description, "content": content});
        self
    }

    /// A header that the answers with these statuses have, or if it is not `always` there, may have.
    pub fn sends(mut self, statuses: &[u16], name: &str, always: bool, description: &str) -> Self {
        for status in statuses {
            self.json["responses"][status.to_string()]["headers"][name] =
                json!({"description": description, "required": always, "schema": {"type": "string"}});
        }
        self
    }

    pub fn finish(mut self, path: &str, all: &mut Schemas) -> Value {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<_> = names.map(|name| path_parameter(name, &mut self.schemas)).collect();
        parameters.append(&mut self.parameters);
        self.json["parameters"] = parameters.into();

        let mut by_status = BTreeMap::<u16, Vec<Code>>::new();
        for code in &self.refusals {
            by_status.entry(code.status()).or_default().push(*code);
        }
        for (status, codes) in by_status {
            let names: Vec<_> = codes.iter().map(|code| format!("`{}`", code.as_str())).collect();
            let narrowed = json!({"type": "object", "properties": {"code": {"type": "string", "enum": codes}}});
            let schema = json!({"allOf": [self.schemas.add::<ProblemDocument>(), narrowed]});
            self =
                self.answers_with(status, &names.join(", "), json!({"application/problem+json": {"schema": schema}}));
            if matches!(status, 429 | 503) {
                self = self.sends(&[status], "Retry-After", true, "Seconds to wait before trying again.");
            }
        }
        all.extend(self.schemas);
        self.json
    }
}

fn as_json(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn parameter(place: &str, name: &str, required: bool, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": place, "required": required, "description": description, "schema": schema})
}

fn path_parameter(name: &str, schemas: &mut Schemas) -> Value {
    let (description, schema) = match name {
        "sale" => ("The sale's id.", schemas.add::<SaleId>()),
        "item" => ("The item's id.", schemas.add::<ItemId>()),
        "order" => ("The order's id.", schemas.add::<OrderId>()),
        "buyer" => ("The buyer's id, percent-encoded.", schemas.add::<BuyerId>()),
        "reference" => ("The payment's reference, percent-encoded.", schemas.add::<Reference>()),
        "kind" => ("Which blocklist.", schemas.add::<BlockKind>()),
        "value" => ("An address or a range such as `192.0.2.0/24`; or a buyer's id.", json!({"type": "string"})),
        _ => unreachable!("the path parameter {name} has no description"),
    };
    parameter("path", name, true, description, schema)
}
