import { render } from "preact";

render(<h1>Batchwright</h1>, document.body);
