//! Clicks, hovers, drags and scrolls.

use std::time::Duration;

use library::json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::waiting::settled;
use crate::error::{Error, Result};
use crate::page::Element;
use crate::refs::Frame;
use crate::session::Browser;

/// Tries are counted and not timed, so a slow machine gets as many.
const AIM_TRIES: u32 = 25;
const AIM_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Button {
    #[default]
    Left,
    Right,
    Middle,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Up,
    Down,
    Left,
    Right,
    Top,
    Bottom,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    /// Moves it from a frame's coordinates to those of the tab's viewport.
    pub fn in_viewport(self, browser: &mut Browser, frame: &Frame) -> Result<Self> {
        let Some(owner) = frame.owner else { return Ok(self) };
        let owner = Element::new(browser, owner)?;
        let (left, top, scale): (f64, f64, f64) = owner.run(browser, "frameOrigin", ())?;
        let (x, y) = (left + scale * self.x, top + scale * self.y);
        let (width, height) = (scale * self.width, scale * self.height);
        Self { x, y, width, height }.in_viewport(browser, &owner.frame)
    }

    fn centre(self) -> Point {
        Point { x: (self.x + self.width / 2.0).floor(), y: (self.y + self.height / 2.0).floor() }
    }
}

#[derive(Clone, Copy)]
struct Point {
    x: f64,
    y: f64,
}

pub fn click(browser: &mut Browser, element: &Element, button: Button, double: bool) -> Result<()> {
    settled(browser, |browser| {
        let point = aim(browser, element, true)?;
        for count in 1..=if double { 2 } else { 1 } {
            mouse(browser, "mousePressed", point, Some(button), count)?;
            mouse(browser, "mouseReleased", point, Some(button), count)?;
        }
        Ok(())
    })
}

pub fn hover(browser: &mut Browser, element: &Element) -> Result<()> {
    settled(browser, |browser| aim(browser, element, false).map(drop))
}

pub fn drag(browser: &mut Browser, element: &Element, target: &str) -> Result<()> {
    const STEPS: u8 = 5;
    let target = &Element::named(browser, target)?;
    if element.frame.tab != target.frame.tab {
        return Err(Error::bad_input("`ref` and `to` must be in the same tab."));
    }
    settled(browser, |browser| {
        target.run::<()>(browser, "reveal", false)?;
        let start = aim(browser, element, true)?;
        let end = locate(browser, target)?.map(Rect::centre).ok_or_else(|| {
            Error::bad_input("Both ends of a drag must be in view at once. `resize` the viewport.")
        })?;
        let held = Some(Button::Left);
        mouse(browser, "mousePressed", start, held, 1)?;
        // Pages tell a drag from a click by the moves in between, and accept a drop on the last.
        for step in (1..=STEPS).chain([STEPS]) {
            let between =
                |from: f64, to: f64| from + (to - from) * f64::from(step) / f64::from(STEPS);
            let point = Point { x: between(start.x, end.x), y: between(start.y, end.y) };
            mouse(browser, "mouseMoved", point, held, 0)?;
        }
        mouse(browser, "mouseReleased", end, held, 1)
    })
}

/// Scrolls the page, or the box around an element. With no direction, shows the element.
pub fn scroll(
    browser: &mut Browser,
    element: Option<&Element>,
    direction: Option<Direction>,
) -> Result<()> {
    settled(browser, |browser| {
        let moved: bool = match (element, direction) {
            (Some(element), None) => return element.run(browser, "reveal", true),
            (Some(element), Some(direction)) => element.run(browser, "scroll", direction)?,
            (None, direction) => {
                let arguments = json!([null, direction.unwrap_or(Direction::Down)]);
                Frame::top(&browser.tab()?).run(browser, "scroll", arguments)?
            }
        };
        if !moved {
            browser.state.note("It scrolls no further that way.");
        }
        Ok(())
    })
}

/// Moves the pointer onto an element, once that stands still and nothing covers it.
///
/// The element itself confirms that it is hovered, which proves the aim through every frame.
fn aim(browser: &mut Browser, element: &Element, must_be_enabled: bool) -> Result<Point> {
    let mut problem = String::new();
    for attempt in 0..AIM_TRIES {
        // Centring moves it out from under a sticky header.
        element.run::<()>(browser, "reveal", attempt > 0)?;
        problem = match locate(browser, element)? {
            None => "is not visible".to_owned(),
            Some(rect) => {
                mouse(browser, "mouseMoved", rect.centre(), None, 0)?;
                match element.run(browser, "obstacle", must_be_enabled)? {
                    Some(obstacle) => obstacle,
                    None if locate(browser, element)? == Some(rect) => return Ok(rect.centre()),
                    // It may be animated for ever, and it is under the pointer.
                    None if attempt >= AIM_TRIES / 2 => return Ok(rect.centre()),
                    None => "keeps moving".to_owned(),
                }
            }
        };
        browser.pause(AIM_PAUSE)?;
    }
    Err(Error::bad_input(format!(
        "{} {problem}. Take a `snapshot` or a `screenshot` to see what must happen first.",
        element.reference
    )))
}

fn locate(browser: &mut Browser, element: &Element) -> Result<Option<Rect>> {
    let part: Option<Rect> = element.run(browser, "visiblePart", ())?;
    part.map(|rect| rect.in_viewport(browser, &element.frame)).transpose()
}

fn mouse(
    browser: &mut Browser,
    kind: &str,
    Point { x, y }: Point,
    button: Option<Button>,
    clicks: u8,
) -> Result<()> {
    let button = button.map_or(json!("none"), |button| json!(button));
    let event = json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": clicks});
    super::input(browser, "Input.dispatchMouseEvent", event)
}
