// Checks that the booked entries of each statement in a camt.053 file lead from its opening balance to its closing one,
// and only then lists them, each with its account.
import { decimal, job, step, ValidationError, type Decimal } from "batchwright";
import { csvWriter, xmlReader } from "batchwright/files";
import { z } from "zod";

const common = {
  statement: z.string(),
  account: z.string(),
  Amt: z.object({ "@Ccy": z.string(), "#text": z.string().regex(/^\d+(\.\d+)?$/) }),
  CdtDbtInd: z.enum(["CRDT", "DBIT"]),
};

const balance = z.object({
  ...common,
  "#name": z.literal("Bal"),
  Tp: z.object({ CdOrPrtry: z.object({ Cd: z.string().optional() }) }),
});

const entry = z.object({
  ...common,
  "#name": z.literal("Ntry"),
  // Version 2 of the message has the status itself here, and version 8 a code inside it.
  Sts: z.union([z.string(), z.object({ Cd: z.string() }).transform(({ Cd }) => Cd)]),
  BookgDt: z.object({ Dt: z.string().optional(), DtTm: z.string().optional() }).optional(),
  AcctSvcrRef: z.string().optional(),
});

const schema = z.discriminatedUnion("#name", [balance, entry]);

type Line = z.infer<typeof schema>;

function amountOf({ Amt, CdtDbtInd }: Line): Decimal {
  return decimal(Amt["#text"]).times(CdtDbtInd === "DBIT" ? -1 : 1);
}

function isBooked(line: Line): line is z.infer<typeof entry> {
  return line["#name"] === "Ntry" && line.Sts === "BOOK";
}

function checkBalances(lines: readonly Line[]): null {
  const balanceOf = (...codes: (string | undefined)[]) =>
    lines.find((line) => line["#name"] === "Bal" && codes.includes(line.Tp.CdOrPrtry.Cd));
  const [opening, closing] = [balanceOf("OPBD", "PRCD"), balanceOf("CLBD")];
  if (!opening || !closing) throw new ValidationError("The statement lacks its opening or its closing balance.");
  const reached = lines.filter(isBooked).reduce((sum, line) => sum.plus(amountOf(line)), amountOf(opening));
  if (reached.compare(amountOf(closing)) === 0) return null;
  throw new ValidationError(
    `Statement ${closing.statement} closes at ${amountOf(closing).toString()}, and its entries lead to ${reached.toString()}.`,
  );
}

export default job("camt-053", {
  params: z.object({ from: z.string(), to: z.string() }),
  dryRun: true,
  steps: ({ from, to }) => {
    const reader = xmlReader(from, {
      element: ["Stmt/Bal", "Stmt/Ntry"],
      inherit: { statement: "Stmt/Id", account: "Stmt/Acct/Id/IBAN" },
      schema,
    });
    return [
      step("check")
        .read(reader)
        .groupBy(({ account, statement }) => `${account} ${statement}`)
        .process(checkBalances)
        .write(() => undefined),
      step("list")
        .read(reader)
        .process((line) =>
          isBooked(line)
            ? {
                account: line.account,
                booked: line.BookgDt?.Dt ?? line.BookgDt?.DtTm ?? null,
                amount: amountOf(line),
                currency: line.Amt["@Ccy"],
                reference: line.AcctSvcrRef ?? null,
              }
            : null,
        )
        .write(csvWriter(to)),
    ];
  },
});
