// Drives one Chromium for tests/e2e/browser.py: node driver.cjs PLAYWRIGHT CHROMIUM
// Each line of input is a request in JSON, and gets one line in answer.
const readline = require("node:readline");
const { chromium } = require(process.argv[2]);

const FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";

async function serve(browser) {
  let page = null;
  let problems = [];
  const actions = {
    async open(url, options) {
      await page?.close();
      problems = [];
      page = await browser.newPage(options);
      page.setDefaultTimeout(60000);
      page.on("console", (message) => problems.push(`console: ${message.text()}`));
      page.on("pageerror", (error) => problems.push(`exception: ${error.stack}`));
      page.on("dialog", (dialog) => problems.push(`dialog: ${dialog.message()}`));
      page.on("request", (request) => {
        if (request.url() !== url.split("#")[0]) problems.push(`request: ${request.url()}`);
      });
      await page.goto(url);
    },
    // Playwright's own methods, by name.
    page: (method, ...rest) => page[method](...rest),
    mouse: (method, ...rest) => page.mouse[method](...rest),
    keyboard: (method, ...rest) => page.keyboard[method](...rest),
    locator: (selector, method, ...rest) => page.locator(selector)[method](...rest),
    settle: () => page.evaluate(FRAMES),
    problems: () => problems.splice(0),
  };
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [action, ...rest] = JSON.parse(line);
    try {
      const value = await actions[action](...rest);
      console.log(JSON.stringify({ value: Buffer.isBuffer(value) ? null : value }));
    } catch (error) {
      console.log(JSON.stringify({ error: [error.message, ...problems].join("\n") }));
    }
  }
  await browser.close();
}

chromium.launch({ executablePath: process.argv[3] }).then(serve);
