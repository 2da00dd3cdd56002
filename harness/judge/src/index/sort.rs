//! Sorts lists that are nearly in order already.

/// A stable insertion sort, which is linear for a history because each call overlaps only a few others. If the items
/// turn out to be far from sorted, it falls back on the standard sort.
pub(crate) fn sort_nearly_sorted<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut moves_left = 64 * items.len();
    for next in 1..items.len() {
        let item = items[next];
        let mut position = next;
        while position > 0 && key(&items[position - 1]) > key(&item) {
            items[position] = items[position - 1];
            position -= 1;
        }
        items[position] = item;
        match moves_left.checked_sub(next - position) {
            Some(left) => moves_left = left,
            None => return items.sort_by_key(key),
        }
    }
}
