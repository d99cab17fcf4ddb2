//! Users' text in a CSV file.

use std::borrow::Cow;

/// A leading apostrophe keeps a spreadsheet from running text as a formula.
pub fn as_text(text: &str) -> Cow<'_, str> {
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}").into() } else { text.into() }
}
