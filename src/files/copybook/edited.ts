import { BadValue } from "../../values/bad-value.ts";
import type { Charset } from "./charset.ts";
import type { NumberCodec } from "./numbers.ts";
import { digitPlaces, type NumberStorage } from "./storage.ts";

/** A number as it is printed, with a picture such as `$$,$$9.99-`. */
export function editedCodec({ size, digits, symbols }: NumberStorage, charset: Charset): NumberCodec {
  const places = digitPlaces(symbols);
  const columns = places.replace("V", "");
  const fill = symbols.includes("*") ? "*" : " ";
  /** The sign or currency that moves up to the first digit. */
  const floating = /([-+$]),*\1/.exec(symbols)?.[1];
  const word = /CR|DB/.exec(symbols)?.[0];

  function print(units: bigint): string {
    if (units === 0n && !places.includes("9")) return columns.replace(fill === "*" ? /[^.]/g : /./g, fill);
    const text = String(units < 0 ? -units : units).padStart(digits, "0");
    const signFor = (symbol: string): string => (symbol === "$" ? "$" : units < 0 ? "-" : symbol === "+" ? "+" : " ");
    let [printed, next, hasBegun] = ["", 0, false];
    for (const place of places) {
      const digit = place === "9" || place === "#" ? text.charAt(next++) : "";
      if (!hasBegun && ("9.V".includes(place) || digit > "0")) {
        hasBegun = true;
        if (floating) printed = printed.slice(0, -1) + signFor(floating);
      }
      if (place === "V") continue;
      if ("+-$".includes(place)) printed += place === floating ? " " : signFor(place);
      else if (/[A-Z]/.test(place)) printed += units < 0 ? place : " ";
      else printed += hasBegun ? digit || place : fill;
    }
    return printed;
  }

  function parse(text: string): bigint | undefined {
    let [units, hasBegun, signs] = [0n, false, ""];
    const last = word ? size - word.length : size;
    for (let at = 0; at < last; at++) {
      const [place, found] = [columns.charAt(at), text.charAt(at)];
      const isLeading = !hasBegun && place !== "9";
      if ("9#".includes(place) && /\d/.test(found)) [units, hasBegun] = [units * 10n + BigInt(found), true];
      else if ("+-".includes(found) && ("+-".includes(place) || (isLeading && floating && floating !== "$")))
        signs += found;
      else if (found === place && ".,$".includes(place)) continue;
      else if (found === " " && place === "-") continue;
      else if (!isLeading || (found !== fill && (found !== "$" || floating !== "$"))) return undefined;
    }
    const tail = text.slice(last);
    if (signs.length > 1 || (tail !== word && tail.replaceAll(fill, " ").trim() !== "")) return undefined;
    if (units > 0n && signs === "" && symbols.includes("+")) return undefined;
    return signs === "-" || tail === word ? -units : units;
  }

  return {
    read(bytes, at) {
      const units = parse(charset.toLatin1(bytes.subarray(at, at + size)));
      if (units === undefined) throw new BadValue("have a bad digit or sign");
      return units;
    },
    write: (bytes, at, units) => void charset.encode(print(BigInt(units))).copy(bytes, at),
  };
}
