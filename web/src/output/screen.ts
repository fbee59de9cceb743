/**
 * As much of a terminal as progress bars need. Text goes in, and lines come out that hold no
 * escape sequence but colours, and each begin with the colours then in force.
 */

const ESCAPE = "\x1b";
const WIDEST_LINE = 4000;
const MOST_COLOURS = 8;

/** A control sequence, a string such as a link or a title, a short escape, or a control code. */
const CONTROL =
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are the subject
  /\x1b\[([0-?]{0,64})[ -/]?([@-~]|$)|\x1b[\]P^_][^\x07\x1b\n]*|\x1b[ -/]?[0-~]?|[\0-\x08\x0a-\x1f\x7f]/g;

export class Screen {
  /** Each ends in a newline, but for the last and the pieces of one that is too wide. */
  lines = [""];
  private row = 0;
  private colours: readonly string[] = [];
  /** The cursor is at the start of a line, which the next text replaces. */
  private returned = true;

  copy(): Screen {
    return Object.assign(new Screen(), this, { lines: [...this.lines] });
  }

  write(text: string): this {
    let done = 0;
    for (const { 0: whole, 1: parameters = "", 2: command, index } of text.matchAll(CONTROL)) {
      this.print(text.slice(done, index));
      if (command === undefined) this.control(whole);
      else this.command(command, parameters);
      done = index + whole.length;
    }
    this.print(text.slice(done));
    return this;
  }

  private get line(): string {
    const line = this.lines[this.row] ?? "";
    return line.endsWith("\n") ? line.slice(0, -1) : line;
  }

  private set line(text: string) {
    this.lines[this.row] = this.row < this.lines.length - 1 ? `${text}\n` : text;
  }

  private print(text: string) {
    for (let at = 0; at < text.length; at += WIDEST_LINE) {
      let line = this.returned ? this.colours.join("") : this.line;
      line += text.slice(at, at + WIDEST_LINE);
      this.returned = false;
      while (line.length > WIDEST_LINE) {
        const cut = placeToCut(line);
        this.lines.splice(this.row++, 0, line.slice(0, cut));
        line = this.colours.join("") + line.slice(cut);
      }
      this.line = line;
    }
  }

  private control(code: string) {
    if (code === "\r") this.returned = true;
    else if (code === "\n") this.newLine();
    else if (code === "\b" && !this.returned) this.line = withoutLastCharacter(this.line);
  }

  private newLine() {
    if (this.row === this.lines.length - 1) {
      this.lines[this.row] += "\n";
      this.lines.push("");
    }
    this.moveBy(1);
  }

  private moveBy(rows: number) {
    this.row = Math.max(0, Math.min(this.row + rows, this.lines.length - 1));
    this.returned = true;
  }

  private command(command: string, parameters: string) {
    const count = Number.parseInt(parameters, 10) || 1;
    if (command === "m") this.setColours(parameters);
    else if (command === "A" || command === "F") this.moveBy(-count);
    else if (command === "B" || command === "E") this.moveBy(count);
    else if (command === "G" && count === 1) this.returned = true;
    else if (command === "K" && (this.returned || count === 2)) this.line = "";
  }

  private setColours(parameters: string) {
    if (!/^[\d;]*$/.test(parameters)) return;
    const sequence = `${ESCAPE}[${parameters || 0}m`;
    const resets = Number(parameters) === 0;
    if (!this.returned) this.print(sequence);
    this.colours = resets ? [] : [...this.colours, sequence].slice(-MOST_COLOURS);
  }
}

/** Not within a colour's sequence, nor between the halves of a character. */
function placeToCut(line: string): number {
  const sequence = line.lastIndexOf(ESCAPE, WIDEST_LINE);
  if (sequence >= 0 && line.indexOf("m", sequence) >= WIDEST_LINE) return sequence;
  return (line.codePointAt(WIDEST_LINE - 1) ?? 0) > 0xffff ? WIDEST_LINE - 1 : WIDEST_LINE;
}

function withoutLastCharacter(line: string): string {
  const sequence = line.endsWith("m") ? line.lastIndexOf(ESCAPE) : -1;
  const endsInColour = sequence >= 0 && line.indexOf("m", sequence) === line.length - 1;
  return line.slice(0, endsInColour ? sequence : -1);
}
