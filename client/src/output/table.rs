//! Fixed columns, with one space between them.

use super::{Output, is_inside_character, visible};

/// What becomes of text that is wider than its column.
#[derive(Clone, Copy)]
pub enum Excess {
    /// It pushes the later columns along.
    Kept,
    Cut,
    /// It is cut, and ends in `*`.
    Marked,
}

impl Output {
    #[inline]
    pub fn left(&mut self, text: impl AsRef<[u8]>, width: usize, excess: Excess) {
        let text = visible(text.as_ref());
        let (text, mark) = fit(&text, width, excess);
        self.push(text);
        self.push(mark);
        self.repeat(b' ', width.saturating_sub(text.len() + mark.len()) + 1);
    }

    #[inline]
    pub fn right(&mut self, text: impl AsRef<[u8]>, width: usize, excess: Excess) {
        let text = visible(text.as_ref());
        let (text, mark) = fit(&text, width, excess);
        self.repeat(b' ', width.saturating_sub(text.len() + mark.len()));
        self.push(text);
        self.push(mark);
        self.push(" ");
    }

    /// Ends a row, without the padding of its last column.
    #[inline]
    pub fn end_row(&mut self) {
        let padding = self.buffer.iter().rev().take_while(|byte| **byte == b' ').count();
        self.buffer.truncate(self.buffer.len() - padding);
        self.push("\n");
    }
}

#[inline]
fn fit(text: &[u8], width: usize, excess: Excess) -> (&[u8], &'static str) {
    match excess {
        Excess::Cut if text.len() > width => (start(text, width), ""),
        Excess::Marked if text.len() > width => (start(text, width - 1), "*"),
        _ => (text, ""),
    }
}

/// The whole characters within the first `bytes`.
pub fn start(text: &[u8], bytes: usize) -> &[u8] {
    let end = (0..=bytes).rfind(|at| text.get(*at).is_none_or(|byte| !is_inside_character(*byte)));
    &text[..end.unwrap_or(0).min(text.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_padded_cut_or_kept() {
        let mut out = Output::default();
        out.left("ab", 4, Excess::Marked);
        out.right("ab", 4, Excess::Marked);
        out.left("abcde", 4, Excess::Marked);
        out.left("abcde", 4, Excess::Cut);
        out.right("abcde", 4, Excess::Kept);
        out.left("abcé", 4, Excess::Cut);
        out.end_row();
        assert_eq!(out.text(), "ab     ab abc* abcd abcde abc\n");
    }
}
