import { JobDefinitionError } from "../../errors/errors.ts";
import { badValue, BadValue, show } from "../../values/bad-value.ts";

export interface SignOptions {
  /**
   * What stands in place of plus and minus: two words, before or after the number and in any case, as in `["Cr", "Dr"]`.
   * Or `"overpunch"`, for COBOL's sign in a digit.
   */
  readonly signs?: readonly [positive: string, negative: string] | "overpunch" | undefined;
}

type Signs = NonNullable<SignOptions["signs"]>;

/** The digits 0 to 9 with a plus, and then with a minus. */
export const OVERPUNCHED_DIGITS = "{ABCDEFGHI}JKLMNOPQR";
const OVERPUNCH = /^(?:(?<last>[\d.,]*)(?<punch>[{}A-R])|(?<lead>[{}A-R])(?<rest>[\d.,]+))$/;

export function checkSigns(signs: unknown): void {
  if (signs === undefined || signs === "overpunch") return;
  const words = Array.isArray(signs) ? signs.filter((word) => typeof word === "string" && !/\d/.test(word)) : [];
  if (words.length === 2 && new Set(words.map((word: string) => word.toLowerCase())).size === 2) return;
  throw new JobDefinitionError('`signs` must be "overpunch", or two different words such as ["Cr", "Dr"].');
}

/** A parser of numbers with such signs, from one of numbers with a minus. */
export function signedParser<Value>(signs: Signs, parse: (text: string) => Value): (text: string) => Value {
  const readSign = signReader(signs);
  return (text) => {
    const plain = readSign(text);
    try {
      return parse(plain);
    } catch (error) {
      // The message must show the value that the file has.
      if (error instanceof BadValue) error.message = error.message.replace(show(plain), () => show(text));
      throw error;
    }
  };
}

/** A function from a number with such a sign to the number with a minus or none. Any other text is left as it is. */
function signReader(signs: Signs): (text: string) => string {
  if (signs === "overpunch") return readOverpunch;
  // The longer word comes first, since it may end in the other.
  const words = signs
    .map((word, at) => ({ word: word.toLowerCase(), minus: at === 0 ? "" : "-" }))
    .filter(({ word }) => word !== "")
    .sort((a, b) => b.word.length - a.word.length);
  return (text) => {
    const value = text.trim();
    for (const { word, minus } of words) {
      const isLast = value.slice(-word.length).toLowerCase() === word;
      if (!isLast && value.slice(0, word.length).toLowerCase() !== word) continue;
      const number = (isLast ? value.slice(0, -word.length) : value.slice(word.length)).trim();
      if (/[-+−(]/.test(number)) throw badValue(text, "has two signs");
      return minus + number;
    }
    return text;
  };
}

function readOverpunch(text: string): string {
  const { last, punch, lead = punch, rest } = OVERPUNCH.exec(text.trim())?.groups ?? {};
  if (lead === undefined) return text;
  const at = OVERPUNCHED_DIGITS.indexOf(lead);
  return `${at < 10 ? "" : "-"}${last ?? ""}${at % 10}${rest ?? ""}`;
}

/** The reverse of {@link signReader}. The sign goes at the end. */
export function signWriter(signs: Signs): (number: string) => string {
  return (number) => {
    const side = number.startsWith("-") ? 1 : 0;
    const digits = number.slice(side);
    if (signs !== "overpunch") return `${digits} ${signs[side]}`.trimEnd();
    return digits.slice(0, -1) + OVERPUNCHED_DIGITS.charAt(10 * side + Number(digits.at(-1)));
  };
}

/** What to add to the message for text that is no number, if `signs` would make it one. */
export function signsAdvice(text: string): string {
  if (/^\d{2,}[{}A-R]$/.test(text.trim())) return '. If its last digit holds the sign, set `signs: "overpunch"`';
  const hasWord = /\d\s*(?:cr|dr|db)\.?\s*$|^\s*(?:cr|dr|db)\.?\s*\d/i.test(text);
  return hasWord ? '. Name the words for plus and minus, as in `signs: ["Cr", "Dr"]`' : "";
}
