#include "analysis/compare/spread.h"

#include <assert.h>
#include <math.h>

// More would narrow an interval by less than 2%.
enum { MOST_DEGREES = 200 };

// The probability that t lies within sqrt(degrees) * tan(angle) of 0, which is a finite series.
static double student_within(unsigned degrees, double angle)
{
    double cosine = cos(angle), sum = 0, term = degrees % 2 ? cosine : 1;
    for (unsigned power = degrees % 2; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (power + 1) / (power + 2);
    }
    return degrees % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double student_limit(unsigned degrees, double risk)
{
    double low = 0, high = M_PI_2;
    for (int step = 0; step < 40; step++) {
        double middle = (low + high) / 2;
        *(student_within(degrees, middle) < 1 - risk ? &low : &high) = middle;
    }
    return sqrt(degrees) * tan(high);
}

static double variance_of_mean(const struct runs *runs, const struct spread *spread)
{
    if (runs->count < 2 || runs->weight <= 0)
        return 0;
    double mean = spread->sum / runs->weight, count = (double)runs->count;
    double residuals =
        spread->squares - 2 * mean * spread->by_weight + mean * mean * runs->squared_weights;
    return fmax(residuals, 0) * count / (count - 1) / (runs->weight * runs->weight);
}

double spread_margin(const struct runs runs[2], const struct spread spreads[2], double risk)
{
    assert(runs[0].count > 1 || runs[1].count > 1);
    double variance = 0, uncertainty = 0;
    for (int side = 0; side < 2; side++) {
        if (runs[side].count < 2)
            continue;
        double part = variance_of_mean(&runs[side], &spreads[side]);
        if (runs[!side].count < 2)
            part *= 1 + (double)runs[side].count;
        variance += part;
        uncertainty += part * part / (double)(runs[side].count - 1);
    }
    if (uncertainty <= 0)
        return 0;
    // Welch and Satterthwaite's degrees of freedom.
    double degrees = fmin(fmax(round(variance * variance / uncertainty), 1), MOST_DEGREES);
    return student_limit((unsigned)degrees, risk) * sqrt(variance);
}
