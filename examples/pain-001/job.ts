// Writes a SEPA credit transfer (pain.001.001.09). Its count and control sum stand twice, both times before the payments.
import { job, step } from "batchwright";
import { csvReader, field, total, xmlWriter } from "batchwright/files";
import { z } from "zod";

const fields = {
  id: field.text(),
  name: field.text(),
  iban: field.text().sensitive(),
  amount: field.decimal({ scale: 2 }),
  reference: field.text(),
};

/** The limits of the SEPA scheme. A bank refuses the whole file for one payment that breaks them. */
const schema = z.object({
  id: z.string().min(1).max(35),
  name: z.string().min(1).max(70),
  iban: z.string().regex(/^[A-Z]{2}\d\d[A-Z\d]{1,30}$/),
  amount: z.string().regex(/^(?!0\.00)\d{1,9}\.\d\d$/),
  reference: z.string().min(1).max(140),
});

const debtor = { name: "Example Shipping GmbH", iban: "DE89370400440532013000", bic: "COBADEFFXXX" };

function transferOf({ id, name, iban, amount, reference }: z.infer<typeof schema>) {
  return {
    PmtId: { EndToEndId: id },
    Amt: { InstdAmt: { "@Ccy": "EUR", "#text": amount } },
    Cdtr: { Nm: name },
    CdtrAcct: { Id: { IBAN: iban } },
    RmtInf: { Ustrd: reference },
  };
}

export default job("pain-001", {
  // The message's id and time are parameters, and not the clock's, so that a resumed run writes the same file.
  params: z.object({ from: z.string(), to: z.string(), id: z.string().max(35), created: z.string(), due: z.string() }),
  dryRun: true,
  steps: ({ from, to, id, created, due }) => [
    step("write")
      .read(csvReader(from, { fields, schema }))
      .process(transferOf)
      .write(
        xmlWriter(to, {
          namespaces: { "": "urn:iso:std:iso:20022:tech:xsd:pain.001.001.09" },
          root: "Document/CstmrCdtTrfInitn/PmtInf",
          element: "CdtTrfTxInf",
          indent: 2,
          writeEmpty: false,
          totals: {
            NbOfTxs: total.count(),
            CtrlSum: total.sum((transfer: ReturnType<typeof transferOf>) => transfer.Amt.InstdAmt["#text"]),
          },
          header: ({ NbOfTxs, CtrlSum }) => ({
            CstmrCdtTrfInitn: {
              GrpHdr: { MsgId: id, CreDtTm: created, NbOfTxs, CtrlSum, InitgPty: { Nm: debtor.name } },
              PmtInf: {
                PmtInfId: id,
                PmtMtd: "TRF",
                NbOfTxs,
                CtrlSum,
                PmtTpInf: { SvcLvl: { Cd: "SEPA" } },
                ReqdExctnDt: { Dt: due },
                Dbtr: { Nm: debtor.name },
                DbtrAcct: { Id: { IBAN: debtor.iban } },
                DbtrAgt: { FinInstnId: { BICFI: debtor.bic } },
                ChrgBr: "SLEV",
              },
            },
          }),
        }),
      ),
  ],
});
