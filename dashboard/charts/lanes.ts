export interface Interval {
  readonly start: number;
  readonly end: number;
}

/** Gives each interval the first lane that is free, so that there are as many lanes as ever ran at once. */
export function assignLanes<Item extends Interval>(
  items: readonly Item[],
): { lanes: number; placed: (Item & { lane: number })[] } {
  const ends: number[] = [];
  const placed = items
    .toSorted((a, b) => a.start - b.start)
    .map((item) => {
      const free = ends.findIndex((end) => end <= item.start);
      const lane = free < 0 ? ends.length : free;
      ends[lane] = item.end;
      return { ...item, lane };
    });
  return { lanes: ends.length, placed };
}
