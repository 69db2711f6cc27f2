import type { Sql } from "../../domain/sql.ts";
import { BatchError } from "../../errors/errors.ts";
import { Decimal } from "../../values/decimal.ts";
import { isExactInSqlite } from "./sqlite-values.ts";

const TOKEN = /--[^\n]*|\/\*[^]*?\*\/|'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|[\p{L}\p{N}_$]+|[<>=!]+|\|\||\S/gu;
const COMMENT = /^(--|\/\*)/;
const CLAUSE = /^(select|values|set|from|where|on|group|having|order|limit|returning)$/;
const OPERATOR = /^([<>=!]+|[-+*/%]|between)$/;
const ENDS_ITEM = /^([,);]|as|from|where|returning|)$/;

/** Where a parenthesis, or the whole statement, has come to. */
interface Level {
  /** The last keyword of a clause, or `row` or `cast` inside the parentheses of one. */
  clause: string;
  /** Whether a BETWEEN still waits for its AND. */
  isInRange: boolean;
}

/**
 * A query's text, with a place for each value. SQLite has no decimal type: text keeps a Decimal's digits but is never
 * equal to a number, and a number keeps 15. So a Decimal is text where it is stored, a number where it is an operand, and
 * refused where neither is sure to be right.
 */
export function placeholdersIn({ texts, values }: Sql): string {
  if (!values.some((value) => value instanceof Decimal)) return texts.join("?");
  const roles = rolesIn(texts.join("?"));
  return texts.reduce((text, after, at) => {
    const [value, role] = [values[at - 1], roles[at - 1]];
    if (!(value instanceof Decimal) || role === "text") return `${text}?${after}`;
    if (role === "operand" && isExactInSqlite(value.toString())) return `${text}cast(? as numeric)${after}`;
    throw new BatchError(
      "INEXACT_DECIMAL",
      `SQLite has no exact decimals, and the one after "${text.slice(-40).trim()}" ` +
        `${role ? "has more than 15 digits" : "could be meant as text or as a number"}. ` +
        "Give `String(value)` for text, or write `cast(${value} as numeric)` for a number.",
    );
  });
}

/** What each `?` is used as, where that is certain. */
function rolesIn(text: string): ("text" | "operand" | undefined)[] {
  const tokens = (text.toLowerCase().match(TOKEN) ?? []).filter((token) => !COMMENT.test(token));
  const outer: Level[] = [];
  let level: Level = { clause: "", isInRange: false };
  let rangeEnd = -1;
  const roles: ("text" | "operand" | undefined)[] = [];
  for (const [at, token] of tokens.entries()) {
    const [before = "", after = ""] = [tokens[at - 1], tokens[at + 1]];
    if (token === "(") {
      const isRow = level.clause === "values" && outer.length === 0;
      outer.push(level);
      level = { clause: before === "cast" ? "cast" : isRow ? "row" : "", isInRange: false };
    } else if (token === ")") level = outer.pop() ?? level;
    else if (CLAUSE.test(token)) level.clause = token;
    else if (token === "between") level.isInRange = true;
    else if (token === "and" && level.isInRange) [level.isInRange, rangeEnd] = [false, at + 1];
    else if (token === "?") {
      const isListed =
        /^([(,]|select)$/.test(before) &&
        (level.clause === "select" ? outer.length === 0 : /^(row|cast)$/.test(level.clause));
      const isAssigned = level.clause === "set" && before === "=" && /^(set|,)$/.test(tokens[at - 3] ?? "");
      const isText = ((isListed || isAssigned) && ENDS_ITEM.test(after)) || before === "||" || after === "||";
      const isOperand =
        at === rangeEnd || OPERATOR.test(before) || OPERATOR.test(after === "not" ? (tokens[at + 2] ?? "") : after);
      roles.push(isText ? "text" : isOperand ? "operand" : undefined);
    }
  }
  return roles;
}
