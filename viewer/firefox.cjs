// Goes through a page's views in Firefox, which Playwright cannot drive as Debian builds it:
// node firefox.cjs PUPPETEER FIREFOX URL. Prints JSON: each view's text, whether its canvas was
// drawn on, and what went wrong.
const puppeteer = require(process.argv[2]);

const FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))";

function look() {
  const view = document.querySelector("[role=tabpanel]:not([hidden])");
  const canvas = view.querySelector(".surface canvas");
  const pixels = canvas?.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  return { text: view.innerText, drawn: Boolean(pixels?.some(Boolean)) };
}

async function main() {
  const browser = await puppeteer.launch({
    browser: "firefox",
    executablePath: process.argv[3],
    timeout: 120000,
  });
  const [views, problems] = [{}, []];
  try {
    const page = await browser.newPage();
    page.setDefaultTimeout(120000);
    page.on("pageerror", (error) => problems.push(String(error)));
    page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
    await page.setViewport({ width: 1280, height: 720 });
    await page.goto(process.argv[4]);
    await page.waitForSelector("main");
    for (const key of "h1n2345") {
      await page.keyboard.press(key);
      await page.evaluate(FRAMES);
      views[key] = await page.evaluate(look);
    }
  } finally {
    await browser.close();
  }
  console.log(JSON.stringify({ views, problems }));
}

main();
