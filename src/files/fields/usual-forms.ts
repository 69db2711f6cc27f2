/** Text for which a parser's result is known without calling it, so that a reader can take the value from bytes. */
export interface UsualForm {
  /**
   * - `text`: any text is its own value.
   * - `integer`: digits, with or without a minus, are that number.
   * - `decimal`: a number with no needless zero or sign, and one of {@link decimals}, is its own value.
   * - `date`: a day of the calendar as `YYYY-MM-DD` is its own value.
   */
  readonly type?: "text" | "integer" | "decimal" | "date" | undefined;
  /** A bit for each number of decimals, from none to {@link MOST_DECIMALS}. */
  readonly decimals?: number | undefined;
  readonly isNullIfEmpty?: boolean;
}

export const MOST_DECIMALS = 29;

type Parse = (text: string) => unknown;

/** By the very function, so that a parser which wraps another promises nothing unless it says so. */
const forms = new WeakMap<Parse, UsualForm>();

export function withUsualForm<Parser extends Parse>(form: UsualForm, parse: Parser): Parser {
  forms.set(parse, form);
  return parse;
}

export function usualFormOf(parse: Parse): UsualForm {
  return forms.get(parse) ?? {};
}
