// The words around these figures are English, so the figures are too.
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(value: number): string {
  return WHOLE.format(value);
}

/** For example `12.3K`. */
export function compact(value: number): string {
  return COMPACT.format(value);
}

/** For example `1 step` or `1,200 steps`. */
export function counted(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** Rounds down, so that only finished work shows as 100%. */
export function percent(fraction: number): string {
  return `${Math.floor(fraction * 100)}%`;
}

export function rate(perSecond: number): string {
  return `${perSecond < 100 ? compact(perSecond) : count(perSecond)}/s`;
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}
