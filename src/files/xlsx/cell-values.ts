import { epochDays, isoDate, isoTime } from "../fields/dates.ts";
import { valueText } from "../fields/value-text.ts";
import { hexOf } from "../xml/xml-text.ts";

/** What a number format makes of a number. A count is the width that it fills with zeros, as for postal codes. */
export type NumberStyle = "plain" | "date" | "timestamp" | "time" | "duration" | number;

const DAY = 86_400_000;

/** The serial number of 1970-01-01 in each date system. */
const [EPOCH_1900, EPOCH_1904] = [25_569, 24_107];

/** The serial number of 1900-02-29, a day that never was and that Excel counts. */
const FALSE_LEAP_DAY = 60;

/** The style of a format that is built in. Those from 27 on are East Asian and Thai. */
export function builtInStyle(id: number): NumberStyle {
  const within = (first: number, last: number): boolean => id >= first && id <= last;
  if (id === 22 || id === 77) return "timestamp";
  if (id === 46 || id === 79) return "duration";
  if (within(18, 21) || within(32, 33) || within(45, 47) || within(75, 76) || id === 78 || id === 80) return "time";
  return within(14, 17) || within(27, 36) || within(50, 58) || within(71, 81) ? "date" : "plain";
}

/** The style of a format such as `dd/mm/yyyy`. */
export function styleOf(format: string): NumberStyle {
  if (/^00+$/.test(format)) return format.length;
  const unquoted = format.slice(0, 255).replace(/"[^"]*"|[\\_*]./g, "");
  if (/\[(h+|m+|s+)\]/i.test(unquoted)) return "duration";
  const codes = unquoted.replace(/\[[^\]]*\]|AM\/PM|General|Standard|Boolean/gi, "");
  // Letters beside the places for digits are a unit or a currency, unless those are the decimals of seconds.
  if (/[#?0]/.test(codes.replace(/s[.,]0+/gi, "s"))) return "plain";
  const hasTime = /[hs]/i.test(codes);
  if (/[yd]/i.test(codes)) return hasTime ? "timestamp" : "date";
  return hasTime ? "time" : /m/i.test(codes) ? "date" : "plain";
}

/**
 * A stored number as a spreadsheet shows it in full: to 15 digits, which drops the noise of binary arithmetic. One too
 * large to have kept its last digits stays in scientific notation, which number fields refuse.
 */
export function numberText(stored: string): string {
  if (stored.length <= 15 ? /^-?\d+(\.\d*[1-9])?$/.test(stored) : /^-?\d+$/.test(stored)) return stored;
  const number = Number(Number(stored).toPrecision(15));
  if (!Number.isFinite(number)) return stored;
  return Math.abs(number) < 1e15 ? valueText(number) : number.toExponential();
}

/** A serial number as ISO text, to the millisecond, or undefined if it is no date. A time of day is never dropped. */
export function serialText(serial: number, style: NumberStyle, is1904: boolean): string | undefined {
  if (!(serial >= 0 && serial < 2_958_466)) return undefined;
  const total = Math.round(serial * DAY);
  const clock = (milliseconds: number): string => isoTime(Math.floor(milliseconds / 1000), milliseconds % 1000, 3);
  const day = Math.floor(total / DAY);
  if (style === "duration" || (day === 0 && (style === "time" || !is1904))) return clock(total);
  const date =
    day === FALSE_LEAP_DAY && !is1904
      ? "1900-02-29"
      : isoDate(is1904 ? day - EPOCH_1904 : day - EPOCH_1900 + (day < FALSE_LEAP_DAY ? 1 : 0));
  return style === "date" && total % DAY === 0 ? date : `${date}T${clock(total % DAY)}`;
}

/** The serial number of an ISO date or time, or undefined if a cell cannot hold it, or programs disagree about it. */
export function serialOf(iso: string): number | undefined {
  const moment = iso.length === 10 ? iso : /^\d{4}-.{14}(?:\.\d{1,3})?(?=0*Z?$)/.exec(iso)?.[0].concat("Z");
  const serial = epochDays(moment ?? "") + EPOCH_1900;
  return serial >= FALSE_LEAP_DAY + 1 ? serial : undefined;
}

/** A workbook spells a character that XML cannot hold as `_x000B_`. */
export function decodeText(text: string): string {
  if (text.length < 7 || !text.includes("_x")) return text;
  return text.replace(/_x([\dA-Fa-f]{4})_/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}

export function encodeText(text: string): string {
  return text.replace(/[^\t\n\x20-\uFFFD]|_(?=x[\dA-Fa-f]{4})/g, (character) => `_x${hexOf(character)}_`);
}

/** Gathers a value's text: that of its `v`, or of all its runs, without the phonetic guides of Japanese text. */
export class TextRuns {
  #text = "";
  #isInside = false;
  #isPhonetic = false;

  open(name: string): void {
    if (name === "v" || name === "t") this.#isInside = !this.#isPhonetic;
    else if (name === "rPh") this.#isPhonetic = true;
    // Some programs give a cell a `v` before its inline text.
    else if (name === "is") this.#text = "";
  }

  close(name: string): void {
    this.#isInside = false;
    if (name === "rPh") this.#isPhonetic = false;
  }

  add(text: string): void {
    if (this.#isInside) this.#text += text;
  }

  take(): string {
    const text = this.#text;
    this.#text = "";
    return decodeText(text);
  }
}
