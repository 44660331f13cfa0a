use serde_json::{Value, json};

/// What a tool returns. A `String` is the answer's whole text, and a JSON value is sent as text.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    // Never `structuredContent`: some hosts drop the text and images beside it.
    content: Vec<Value>,
}

impl Answer {
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.content.push(text_block(text.into()));
        self
    }

    pub fn with_image(mut self, base64: impl Into<String>, mime_type: &str) -> Self {
        let mut block = json!({"type": "image", "mimeType": mime_type});
        block["data"] = base64.into().into();
        self.content.push(block);
        self
    }

    pub(crate) fn into_result(self, is_error: bool) -> Value {
        Value::from_iter([("content", Value::from(self.content)), ("isError", is_error.into())])
    }
}

// `json!` would copy the text.
pub(crate) fn text_block(text: String) -> Value {
    Value::from_iter([("type", Value::from("text")), ("text", text.into())])
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self::default().with_text(text)
    }
}

impl From<Value> for Answer {
    fn from(json: Value) -> Self {
        json.to_string().into()
    }
}
