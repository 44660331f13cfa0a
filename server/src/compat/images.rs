//! Scales down images whose size would make a model's API reject the whole conversation.

use std::io::Cursor;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use image::{ImageFormat, ImageReader};
use rmcp::model::{CallToolResult, ContentBlock};

const MAX_SIDE: u32 = 2000;

pub async fn fit(result: &mut CallToolResult) {
    for block in &mut result.content {
        if let ContentBlock::Image(image) = block {
            let data = image.data.clone();
            // A format that cannot be read here is passed on as it is.
            if let Ok(Ok(Some(scaled))) = tokio::task::spawn_blocking(move || scale(&data)).await {
                image.data = scaled;
            }
        }
    }
}

fn scale(base64: &str) -> Result<Option<String>> {
    let bytes = STANDARD.decode(base64)?;
    let reader = || ImageReader::new(Cursor::new(&bytes)).with_guessed_format();
    let (width, height) = reader()?.into_dimensions()?;
    if width.max(height) <= MAX_SIDE {
        return Ok(None);
    }
    let mut scaled = Cursor::new(Vec::new());
    let format = reader()?.format().unwrap_or(ImageFormat::Png);
    reader()?.decode()?.thumbnail(MAX_SIDE, MAX_SIDE).write_to(&mut scaled, format)?;
    Ok(Some(STANDARD.encode(scaled.into_inner())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn png(width: u32, height: u32) -> String {
        let mut bytes = Cursor::new(Vec::new());
        image::GrayImage::new(width, height).write_to(&mut bytes, ImageFormat::Png).unwrap();
        STANDARD.encode(bytes.into_inner())
    }

    #[test]
    fn only_an_oversized_image_is_scaled_and_it_keeps_its_shape() {
        assert_eq!(scale(&png(2000, 10)).unwrap(), None);
        let scaled = STANDARD.decode(scale(&png(4000, 20)).unwrap().unwrap()).unwrap();
        let scaled = image::load_from_memory(&scaled).unwrap();
        assert_eq!((scaled.width(), scaled.height()), (2000, 10));
    }
}
