/* Reads a range and a bearing from each line, and prints the filter's state. kalman.py builds and runs it. */
#include <stdio.h>

#include "kalman.h"

static _Alignas(64) char workspace[KALMAN_WORKSPACE_BYTES];

int main(void)
{
    static const char *const messages[] = KALMAN_ERROR_MESSAGES;
    double state[KALMAN_STATE_SIZE] = {29, 1, 4, 1.3, 0}; /* x, y, speed, heading and rate of turn */
    double covariance[KALMAN_COVARIANCE_SIZE] = {[0] = 4, [6] = 4, [12] = 4, [18] = 0.25, [24] = 0.25};
    double reading[KALMAN_READING_SIZE], surprise;

    while (scanf("%lf %lf", &reading[0], &reading[1]) == 2) {
        const int error = kalman(state, covariance, reading, &surprise, workspace);
        if (error) {
            fprintf(stderr, "%s\n", messages[error]);
            return 1;
        }
        for (int i = 0; i < KALMAN_STATE_SIZE; i++)
            printf("%.17g ", state[i]);
        printf("%.17g\n", surprise);
    }
    return 0;
}
