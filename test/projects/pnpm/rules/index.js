import { ValidationError } from "batchwright";

export function refuse() {
  throw new ValidationError("The amount is negative.");
}
