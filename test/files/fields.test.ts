import { field } from "batchwright/files";
import { describe, expect, it } from "vitest";

const money = field.decimal({ scale: 2 });

describe("numbers", () => {
  it.each([
    ["1234.50", "1234.50"],
    ["1234.5", "1234.50"],
    ["1234", "1234.00"],
    [" +1234.500 ", "1234.50"],
    ["001234.5", "1234.50"],
    ["1234,5", "1234.50"],
    ["1,234.50", "1234.50"],
    ["1.234,50", "1234.50"],
    ["1 234,50", "1234.50"],
    ["1\u202f234,50", "1234.50"],
    ["1'234.50", "1234.50"],
    ["1,234,567", "1234567.00"],
    ["1.234.567", "1234567.00"],
    ["12,34,567.00", "1234567.00"],
    ["(12.50)", "-12.50"],
    ["12.50-", "-12.50"],
    ["−12,5", "-12.50"],
    ["-0.00", "0.00"],
    [".5", "0.50"],
    ["5.", "5.00"],
    ["1.2345E+3", "1234.50"],
    ["5e-2", "0.05"],
    ["１２．５", "12.50"],
    ["12345678901234567890.12", "12345678901234567890.12"],
  ])("reads %j as the decimal %s", (text, value) => expect(money.parser()(text)).toBe(value));

  it.each([
    ["1,234", /ambiguous.*`decimalMark`/],
    ["12.345", /more than the 2 decimals/],
    ["1,23,4.00", /not a number/],
    ["1 2", /not a number/],
    ["1.2.3", /not a number/],
    ["--1", /not a number/],
    ["-1-", /not a number/],
    ["0x10", /not a number/],
    ["NaN", /not a number/],
    [".", /not a number/],
    ["12%", /not a number/],
    ["10²", /not a number/],
    ["$12.50", /`currency: "\$"`/],
    ["1.23457E+11", /lost digits/],
    ["9".repeat(2000), /longer than/],
  ])("refuses %j", (text, reason) => expect(() => money.parser()(text)).toThrow(reason));

  it("lets options settle what is ambiguous, the field's before the file's", () => {
    expect(field.decimal().parser({ decimalMark: "," })("1,234")).toBe("1.234");
    expect(field.decimal().parser({ decimalMark: "," })("1.234")).toBe("1234");
    expect(field.decimal({ decimalMark: "." }).parser({ decimalMark: "," })("1,234")).toBe("1234");
    expect(() => money.parser({ decimalMark: "," })("12.50")).toThrow(/`decimalMark` ","/);
    expect(["-$1,234.50", "($5)", "5,5 $"].map(money.parser({ currency: "$" }))).toEqual(["-1234.50", "-5.00", "5.50"]);
  });

  it("keeps whole numbers whole and exact", () => {
    const integer = field.integer().parser();
    expect(["007", "-7", "7.0", "1 000", "1,000,000", "-0"].map(integer)).toEqual([7, -7, 7, 1000, 1_000_000, 0]);
    expect(() => integer("1.000")).toThrow(/ambiguous/);
    expect(() => integer("1.5")).toThrow(/not a whole number/);
    expect(() => integer("9007199254740993")).toThrow(/field.bigint/);
    expect(field.bigint().parser()("9,007,199,254,740,993")).toBe(9007199254740993n);
  });

  it("reads and writes implied decimals", () => {
    const implied = field.decimal({ scale: 2, implied: true });
    expect(["001250", "-00005", "00005-", "0"].map(implied.parser())).toEqual(["12.50", "-0.05", "-0.05", "0.00"]);
    expect(["12.5", -0.05, 0].map(implied.printer())).toEqual(["1250", "-5", "0"]);
    expect(() => implied.parser()("12.50")).toThrow(/implied/);
    expect(() => implied.printer()(0.1 + 0.2)).toThrow(/more than the 2 decimals/);
  });
});

describe("dates", () => {
  const date = field.date().parser();

  it.each([
    "2026-01-31",
    "2026/1/31",
    "2026.01.31",
    "20260131",
    "31/01/2026",
    "1/31/2026",
    "31.1.2026",
    "31-Jan-2026",
    "31 January 2026",
    "31JAN2026",
    "31st of January 2026",
    "Jan 31, 2026",
    "Saturday, January 31st, 2026",
    "2026年1月31日",
    " 2026-01-31 00:00:00",
    "1/31/2026 12:00:00 AM",
  ])("reads %j", (text) => expect(date(text)).toBe("2026-01-31"));

  it.each([
    ["01/02/2026", /ambiguous.*`dateOrder`/],
    ["31/01/26", /ambiguous.*`dateOrder`/],
    ["2026-02-29", /not a day/],
    ["1900-02-29", /not a day/],
    ["0000-00-00", /not a day/],
    ["31 Foo 2026", /not a day/],
    ["46053", /day number/],
    ["soon", /not a date/],
    ["2026-01-31 00:00:00 EST", /time zone.*offset/],
    ["2026-01-31 08:00", /field.timestamp/],
  ])("refuses %j", (text, reason) => expect(() => date(text)).toThrow(reason));

  it("follows dateOrder and format", () => {
    expect(["01/02/2026", "01/02/69", "1-Feb-26"].map(field.date().parser({ dateOrder: "DMY" }))).toEqual([
      "2026-02-01",
      "1969-02-01",
      "2026-02-01",
    ]);
    expect(() => field.date({ dateOrder: "MDY" }).parser()("31/01/2026")).toThrow(/not a day/);
    expect(field.date({ format: "DD/MM/YYYY" }).parser()("1/2/2026")).toBe("2026-02-01");
    const packed = field.date({ format: "DDMMYY" });
    expect([packed.parser()("010226"), packed.printer()("2026-02-01")]).toEqual(["2026-02-01", "010226"]);
    const stamp = field.timestamp({ format: "DD-MMM-YYYY HH:mm:ss.SSS" });
    expect(stamp.printer()("2026-02-01T03:04:05.6")).toBe("01-Feb-2026 03:04:05.600");
    expect(stamp.parser()("1-FEB-2026 3:04:05.600")).toBe("2026-02-01T03:04:05.600");
    expect(() => packed.printer()("1950-02-01")).toThrow(/1969 to 2068/);
    expect(() => field.date({ format: "dd/mm/yyyy" })).toThrow(/needs YYYY/);
  });

  it.each([
    ["YYYY-MM-DD hh:mm:ss", '"hh"'],
    ["YYYY-MM-DD HH:mm A", '"A"'],
    ["ddd DD.MM.YYYY", '"ddd"'],
    ["YYYY-MM-DD h:mm", "minutes and no HH"],
    ["YYYY-MM-DD HH:mm:SS", "a fraction and no ss"],
  ])("refuses the format %s, part of which would be written as it stands", (format, reason) => {
    expect(() => field.timestamp({ format })).toThrow(`has ${reason}`);
  });

  it.each([
    ["DD.MM.YYYY HH:mm MEZ", "31.01.2026 10:05 MEZ"],
    ["DD/MM/YYYY às HH:mm", "31/01/2026 às 10:05"],
    ["DD/MM/YYYY a las HH:mm", "31/01/2026 a las 10:05"],
  ])("takes the words in the format %s as they stand", (format, text) => {
    expect(field.timestamp({ format }).parser()(text)).toBe("2026-01-31T10:05:00");
    expect(field.timestamp({ format }).printer()("2026-01-31T10:05:00")).toBe(text);
  });

  it("keeps the offset where a format has Z, and needs one", () => {
    const stamp = field.timestamp({ format: "YYYYMMDDTHHmmZ" });
    for (const offset of ["Z", "+02:00"]) {
      expect(stamp.printer()(`2026-01-31T10:00:00${offset}`)).toBe(`20260131T1000${offset}`);
      expect(stamp.parser()(`20260131T1000${offset}`)).toBe(`2026-01-31T10:00:00${offset}`);
    }
    expect(() => stamp.printer()("2026-01-31T10:00:00")).toThrow(/no offset/);
  });

  it.each([
    ["2026-01-31T08:05:09.123456+09:00", "2026-01-31T08:05:09.123456+09:00"],
    ["2026-01-31 08:05:09.123456+00", "2026-01-31T08:05:09.123456Z"],
    ["2026-01-31 8:05 -0330", "2026-01-31T08:05:00-03:30"],
    ["1/31/2026 12:05 pm", "2026-01-31T12:05:00"],
    ["Sat, 31 Jan 2026 08:05:09 GMT", "2026-01-31T08:05:09Z"],
    ["2026-01-31", "2026-01-31T00:00:00"],
  ])("reads the timestamp %j", (text, value) => expect(field.timestamp().parser()(text)).toBe(value));

  it("refuses a time that does not exist", () => {
    expect(() => field.timestamp().parser()("2026-01-31T24:10:00")).toThrow(/no clock/);
  });
});

describe("booleans and absent values", () => {
  it("reads the usual words, or the given ones alone", () => {
    expect(["TRUE", " no", "Y", "0"].map(field.boolean().parser())).toEqual([true, false, true, false]);
    const german = field.boolean({ words: ["Ja", "Nein"] });
    expect([german.parser()("JA"), german.printer()(false)]).toEqual([true, "Nein"]);
    expect(() => german.parser()("yes")).toThrow(/neither/);
  });

  it("makes null of what is empty or listed, and only if optional", () => {
    expect(
      ["", " ", "NA", "1"].map(
        field
          .integer()
          .optional()
          .parser({ nulls: ["NA"] }),
      ),
    ).toEqual([null, null, null, 1]);
    expect(["", " "].map(field.text().optional().parser())).toEqual([null, " "]);
    expect(["", "NA"].map(field.text().parser({ nulls: ["NA"] }))).toEqual(["", "NA"]);
  });
});
