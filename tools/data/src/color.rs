use csscolorparser::Color;
use library::{Failure, Result, Value, json, tool};

/// The parser recurses into `calc()` and relative colours.
const MAX_BYTES: usize = 200;

/// Converts any CSS colour to hex, rgb() and hsl(), and gives its CSS name if it has one.
/// A colour outside the sRGB gamut is clipped to it.
#[tool(pure)]
pub fn color_convert(
    /// A name, hex digits or a function: teal, #0a8, rgb(0 170 136 / 50%), oklch(0.7 0.1 180).
    color: String,
) -> Result<Value> {
    let given = parse(&color)?;
    let [red, green, blue, opacity] = given.clamp().to_rgba8();
    // From the rounded channels, so that all three forms are the same colour.
    let shown = Color::from_rgba8(red, green, blue, opacity);
    let [hue, saturation, lightness, _] = shown.to_hsla();
    let [hue, saturation, lightness] = [hue, saturation * 100.0, lightness * 100.0].map(tenths);
    let (suffix, alpha) = match opacity {
        u8::MAX => ("", String::new()),
        _ => ("a", format!(", {}", (given.clamp().a * 1000.0).round() / 1000.0)),
    };

    let mut answer = json!({
        "hex": shown.to_css_hex().to_string(),
        "rgb": format!("rgb{suffix}({red}, {green}, {blue}{alpha})"),
        "hsl": format!("hsl{suffix}({hue}, {saturation}%, {lightness}%{alpha})"),
    });
    if let Some(name) = shown.name().filter(|_| opacity == u8::MAX) {
        answer["name"] = name.into();
    }
    Ok(answer)
}

fn parse(text: &str) -> Result<Color> {
    if text.len() > MAX_BYTES {
        return Err(Failure::bad_input(format!("A colour has at most {MAX_BYTES} bytes.")));
    }
    let text = text.trim().trim_end_matches(';');
    // A name may come as words: `light blue`.
    let is_words = text.chars().all(|c| c.is_ascii_alphabetic() || " -_".contains(c));
    let spelling = if is_words { text.replace([' ', '-', '_'], "") } else { text.to_owned() };
    let color = csscolorparser::parse(&spelling).ok();
    color.filter(|color| color.to_array().iter().all(|channel| channel.is_finite())).ok_or_else(
        || {
            Failure::bad_input(format!(
                "`{text}` is not a CSS colour. Write one like teal, #00aa88, rgb(0, 170, 136) \
             or hsl(168, 100%, 33%)."
            ))
        },
    )
}

fn tenths(value: f32) -> f32 {
    (value * 10.0).round() / 10.0
}
