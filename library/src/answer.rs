use rmcp::model::ContentBlock;
use serde_json::Value;

/// What a tool returns. A `String` is the answer's whole text, and a JSON value is sent as text.
#[derive(Debug, Clone, Default)]
pub struct Answer {
    // Never `structuredContent`: some hosts drop the text and images beside it.
    pub(crate) content: Vec<ContentBlock>,
}

impl Answer {
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.content.push(ContentBlock::text(text.into()));
        self
    }

    pub fn with_image(mut self, base64: impl Into<String>, mime_type: &str) -> Self {
        self.content.push(ContentBlock::image(base64.into(), mime_type));
        self
    }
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
